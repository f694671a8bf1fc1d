# The disk of Shen, Zhong and Li (FAST 2005), with their fit of its seek times.
# That paper only plots the transfer rates. These are the two ends that Shen, Stewart, Li and Li (2009)
# give for their IBM 10,000 RPM disk, and a straight line between them is assumed.
name: IBM DTN036C1UCDY10
transfer_mb_per_s: [66.0, 33.8]
rpm: 10000
seek: {a: 1.0546, b: 6.9555, c: 2.7539, d: 6.8867, e: 0.1171}
