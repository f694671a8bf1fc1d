space: space.yaml
ranges:
  concurrency: [1, 16]
pairs: 40
repeats: 2
warm_up: 0.3s
duration: 1s

block_device:
  device: device  # a link that you make to a spare device
