# A device with no seek and no rotation. The figures are examples; measure your own.
name: Example SATA SSD
transfer_mb_per_s: 520  # large sequential reads
access_ms: 0.1          # one small random read at a time
channels: 8             # how many such reads overlap before they slow each other
