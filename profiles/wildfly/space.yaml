# WildFly serving the application in app/.
name: wildfly
unit: requests
parameters:
  worker_threads:  {role: config,   levels: [2, 8, 32]}
  datasource_pool: {role: config,   levels: [2, 8, 32]}
  ejb_pool:        {role: config,   levels: [2, 8, 32]}
  statement_cache: {role: config,   levels: [0, 32]}
  http2:           {role: config,   choices: ["off", "on"]}
  concurrency:     {role: workload, factor: 2, demand: true}  # requests in flight
  db_share:        {role: workload, step: 0.5}                # of requests, those that use the database
  rows:            {role: workload, levels: [20, 200]}        # that such a request reads
