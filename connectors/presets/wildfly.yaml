# WildFly's or JBoss EAP's own /metrics, on the management port. It needs -Dwildfly.statistics-enabled=true, and
# record-request-start-time on each listener. See docs/prometheus.md.
unit: requests
spellings: [wildfly_, jboss_]
routes: (wildfly|jboss)_undertow  # by servlet; see conventions/wildfly.yaml

names:
  filter: {kind: matchers, default: ""}  # on labels that every metric of the server has, such as job

parts:
  # Each servlet has a request count of the same name as the listener's.
  requests: wildfly_undertow_request_count_total{deployment="", $filter}
  errors: wildfly_undertow_error_count_total{$filter}
  time: wildfly_undertow_processing_time_total_seconds{$filter}
  completed: sum by ($service) (max without ($replicas) (rate($requests[$window])))
  succeeded: clamp_min($completed - sum by ($service) (max without ($replicas) (rate($errors[$window]))), 0)
  busy: sum by ($service) (max without ($replicas) (rate($time[$window])))
  busy_now: sum by ($service) (max without ($replicas) (irate($time[$window])))
  # The time is not kept by status, so all of it is put down to the successes.
  latency: ($busy / ($succeeded > 0) or sum by ($service) ($time) / (sum by ($service) ($requests) > 0))
  threads: wildfly_io_busy_task_thread_count{$filter}
  stuck: >-
    sum by ($service) (max without ($replicas) (
    min_over_time($threads[$window]) + min_over_time(wildfly_io_queue_size{$filter}[$window])
    and count_over_time($threads[$window]) > 2))

throughput: $succeeded

# The largest of three. A slowdown raises the first. Fast errors would lower it with the successes, so the second
# charges every request the time of a success. A hang moves no counter, so the third is the worker's busy threads and
# its queue, which are too noisy to count unless they are far above the first.
demand: concurrency
workload:
  concurrency: >-
    max by ($service) (
    label_replace($busy, "perfward_part", "busy", "", "")
    or label_replace($completed * $latency, "perfward_part", "charged", "", "")
    or label_replace($stuck > 2 * $busy + 2 > 2 * $busy_now, "perfward_part", "stuck", "", ""))

no_demand: >-
  In jboss-cli.sh, run /subsystem=undertow/server=default-server/http-listener=default:write-attribute(name=record-request-start-time,value=true)
  and reload the server.

config:
  worker_threads: {query: 'wildfly_io_max_pool_size{worker="default", $filter}', default: unknown}

scraped: $requests

metrics:
  latency_seconds: $busy_now / sum by ($service) (max without ($replicas) (irate($requests[$window])))
  failures_per_second: sum by ($service) (max without ($replicas) (irate($errors[$window])))
  worker_busy_threads: sum by ($service) (max without ($replicas) ($threads))
  worker_queue: sum by ($service) (max without ($replicas) (wildfly_io_queue_size{$filter}))
  datasource_in_use: sum by ($service) (max without ($replicas) (wildfly_datasources_pool_in_use_count{$filter}))
  datasource_available: min by ($service) (wildfly_datasources_pool_available_count{$filter})
  # These totals are in milliseconds, so a thousandth of their rate is a number of threads.
  datasource_waiting: >-
    sum by ($service) (max without ($replicas) (irate(wildfly_datasources_pool_total_get_time{$filter}[$window]))) / 1000
  datasource_timeouts_per_second: >-
    sum by ($service) (max without ($replicas) (irate(wildfly_datasources_pool_blocking_failure_count{$filter}[$window])))
  ejb_pool_waiting: >-
    sum by ($service) (max without ($replicas) (irate(wildfly_ejb3_wait_time_total{$filter}[$window]))) / 1000
  jvm_gc_share: sum by ($service) (max without ($replicas) (irate(base_gc_time_total_seconds{$filter}[$window])))
  jvm_heap_share: max by ($service) (base_memory_usedHeap_bytes{$filter} / base_memory_maxHeap_bytes{$filter})
  jvm_threads: sum by ($service) (max without ($replicas) (base_thread_count{$filter}))
  jvm_cpu_cores: sum by ($service) (max without ($replicas) (irate(base_cpu_processCpuTime_seconds{$filter}[$window])))
