# Concurrent readers on a Linux block device.
name: block-io
unit: megabytes
parameters:
  scheduler:     {role: config,   choices: [none, mq-deadline, kyber]}
  read_ahead_kb: {role: config,   levels: [0, 32, 128, 512]}
  concurrency:   {role: workload, factor: 2, demand: true}  # readers
  stream_kb:     {role: workload, levels: [256, 1024, 4096]}  # read in order before a jump
  run_kb:        {role: workload, levels: [64, 256]}          # read from one stream before another's turn
  think_ms:      {role: workload, levels: [0, 1, 4]}          # between runs
  direct_io:     {role: workload, choices: ["off", "on"]}
