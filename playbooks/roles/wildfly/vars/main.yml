---
# The fields are those of Setting in filter_plugins/wildfly.py.
wildfly_known_settings:
  worker_threads:
    address: /subsystem=io/worker={{ wildfly_worker }}
    attribute: task-max-threads
    min: 1
    reload: false
    kind: worker
  # A smaller pool applies at once, but the server reports itself unready until a reload, and only a reload grows it.
  datasource_pool:
    address: /subsystem=datasources/data-source={{ wildfly_datasource }}
    attribute: max-pool-size
    min: 1
  ejb_pool:
    address: /subsystem=ejb3/strict-max-bean-instance-pool={{ wildfly_ejb_pool }}
    attribute: max-pool-size
    min: 1
    kind: ejb_pool
  statement_cache:
    address: /subsystem=datasources/data-source={{ wildfly_datasource }}
    attribute: prepared-statements-cache-size
    min: 0
  http2:
    address: /subsystem=undertow/server={{ wildfly_server }}/http-listener={{ wildfly_listener }}
    attribute: enable-http2
    kind: switch

wildfly_job:
  settings: "{{ wildfly_settings }}"
  known: "{{ wildfly_known_settings | combine(wildfly_extra_settings) }}"
  allow_reload: "{{ wildfly_allow_reload | bool }}"
  url: "{{ wildfly_management_url | regex_replace('(/management)?/*$', '') }}/management"
