# The space of producer.py. measurements.csv holds ten one-second runs of it at each level.
name: example
unit: jobs
parameters:
  threads: {role: config, levels: [1, 2, 4, 8]}
