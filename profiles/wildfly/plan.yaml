space: space.yaml
ranges:
  concurrency: [4, 64]
  db_share: [0, 1]
around: {worker_threads: 32, datasource_pool: 32, ejb_pool: 32, statement_cache: 32, http2: "on", db_share: 1, rows: 20}
pairs: 40
repeats: 2
warm_up: 1s
duration: 2s

wildfly:
  management_url: http://127.0.0.1:9990
  username: perfward
  password_file: wildfly-password
  url: http://127.0.0.1:8080/shop/orders
