# Block devices, from node_exporter. Each device of each host is a service. See docs/prometheus.md.
unit: requests

names:
  service: {kind: labels, default: "instance, device"}
  filter: {kind: matchers, default: 'device!~"z?ram.*|loop.*|sr.*"'}

parts:
  reads: sum by ($service) (max without ($replicas) (rate(node_disk_reads_completed_total{$filter}[$window])))
  completed: ($reads + sum by ($service) (max without ($replicas) (rate(node_disk_writes_completed_total{$filter}[$window]))))
  bytes: >-
    sum by ($service) (max without ($replicas) (
    rate(node_disk_read_bytes_total{$filter}[$window]) + rate(node_disk_written_bytes_total{$filter}[$window])))
  # Little's law: the time spent on requests per second is the mean number under way.
  busy: >-
    sum by ($service) (max without ($replicas) (
    rate(node_disk_read_time_seconds_total{$filter}[$window]) + rate(node_disk_write_time_seconds_total{$filter}[$window])))
  reading_now: sum by ($service) (max without ($replicas) (irate(node_disk_read_time_seconds_total{$filter}[$window])))
  writing_now: sum by ($service) (max without ($replicas) (irate(node_disk_write_time_seconds_total{$filter}[$window])))
  stuck: >-
    sum by ($service) (max without ($replicas) (
    min_over_time(node_disk_io_now{$filter}[$window]) and count_over_time(node_disk_io_now{$filter}[$window]) > 2))

throughput: $completed

demand: concurrency
workload:
  # Those times move only when a request ends. The gauge shows a device that has stalled.
  concurrency: ($stuck > 2 * $busy + 2 > 2 * ($reading_now + $writing_now)) or $busy
  # An idle device has neither, so it is given a page and an even share.
  request_bytes: clamp_min($bytes / ($completed > 0), 512) or 0 * $completed + 4096
  read_share: $reads / ($completed > 0) or 0 * $completed + 0.5
steps: {read_share: 0.5}

no_demand: The device does not record the time of its requests. Leave it out with the name `filter`.

config:
  kernel: {query: node_uname_info, label: release, default: unknown}

scraped: node_disk_io_now{$filter}

metrics:
  read_seconds: >-
    $reading_now / sum by ($service) (max without ($replicas) (irate(node_disk_reads_completed_total{$filter}[$window])))
  write_seconds: >-
    $writing_now / sum by ($service) (max without ($replicas) (irate(node_disk_writes_completed_total{$filter}[$window])))
  busy_share: max by ($service) (irate(node_disk_io_time_seconds_total{$filter}[$window]))
  flushes_per_second: sum by ($service) (max without ($replicas) (irate(node_disk_flush_requests_total{$filter}[$window])))
  discards_per_second: sum by ($service) (max without ($replicas) (irate(node_disk_discards_completed_total{$filter}[$window])))
  host_io_stalled_share: max by ($service) (irate(node_pressure_io_stalled_seconds_total[$window]))
  host_dirty_bytes: max by ($service) (node_memory_Dirty_bytes)
  host_available_bytes: min by ($service) (node_memory_MemAvailable_bytes)
