# The space of the simulated shop in shop.py.
name: simulated-shop
unit: requests
parameters:
  threads:      {role: config,   levels: [16, 32, 64, 128]}
  db_pool:      {role: config,   levels: [10, 20, 40]}
  cache:        {role: config,   choices: [none, local, shared]}
  arrival_rate: {role: workload, factor: 2, demand: true}
