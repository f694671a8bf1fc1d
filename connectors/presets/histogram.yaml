# Any service with a latency histogram or summary. Only its _count and _sum are read. See docs/prometheus.md.
unit: requests

names:
  histogram: {kind: metric, default: http_request_duration_seconds}  # without _count, _sum or _bucket
  seconds: {kind: number, default: 1}  # in one unit of the histogram: 0.001 for milliseconds
  filter: {kind: matchers, default: ""}  # on the histogram
  status: {kind: label, default: code}
  failures:  # values of that label: the server's errors in HTTP and gRPC
    kind: pattern
    default: (?i)5..|(server_?)?error|fail(ed|ure)|unknown|internal|unavailable|deadline_?exceeded|data_?loss
  in_flight: {kind: metric, default: ""}  # a gauge of requests under way
  info: {kind: pattern, default: ""}  # the metrics that carry the release in a label
  release: {kind: label, default: version}

parts:
  good: $status!~"$failures", $filter
  completed: sum by ($service) (max without ($replicas) (rate(${histogram}_count{$filter}[$window])))
  succeeded: sum by ($service) (max without ($replicas) (rate(${histogram}_count{$good}[$window])))
  # Little's law: the time spent on requests per second is the mean number under way.
  busy: $seconds * sum by ($service) (max without ($replicas) (rate(${histogram}_sum{$filter}[$window])))
  # The mean time of a success. With none in the window, that of all since the process started.
  latency: >-
    $seconds * (sum by ($service) (max without ($replicas) (rate(${histogram}_sum{$good}[$window]))) / ($succeeded > 0)
    or sum by ($service) (${histogram}_sum{$good}) / (sum by ($service) (${histogram}_count{$good}) > 0))
  # Other metrics may lack the filter's labels, so they follow the histogram instance by instance.
  filtered_out: (${histogram}_count unless on (job, instance) ${histogram}_count{$filter})
  # Under way throughout the window, less one for the scrape itself.
  stuck: >-
    sum by ($service) (max without ($replicas) (
    clamp_min(min_over_time($in_flight[$window]) - 1, 0) and count_over_time($in_flight[$window]) > 2
    unless on (job, instance) $filtered_out))
  far_above: $stuck > 2 * $busy + 2
  count_now: sum by ($service) (max without ($replicas) (irate(${histogram}_count{$filter}[$window])))
  busy_now: $seconds * sum by ($service) (max without ($replicas) (irate(${histogram}_sum{$filter}[$window])))

throughput: $succeeded or 0 * $completed

# The largest of three. A slowdown raises the first. Fast errors would lower it with the successes, so the second
# charges every request the time of a success. A hang moves no histogram, so the third is the gauge, which is too
# noisy to count unless it is far above the first.
demand: concurrency
workload:
  concurrency: >-
    max by ($service) (
    label_replace($busy, "perfward_part", "busy", "", "")
    or label_replace($completed * $latency, "perfward_part", "charged", "", "")
    or label_replace($far_above > 2 * $busy_now, "perfward_part", "stuck", "", ""))

no_demand: The histogram's _sum does not move. Check that it records durations.

config:
  release: {query: '{__name__=~"$info"}', unless: $filtered_out, label: $release, default: unknown}

scraped: ${histogram}_count{$filter}

metrics:
  latency_seconds: $busy_now / $count_now
  failures_per_second: >-
    sum by ($service) (max without ($replicas) (irate(${histogram}_count{$status=~"$failures", $filter}[$window])))
    or 0 * $count_now
  in_flight: sum by ($service) (max without ($replicas) ($in_flight))
  cpu_cores: sum by ($service) (max without ($replicas) (irate(process_cpu_seconds_total[$window])))
  memory_bytes: sum by ($service) (max without ($replicas) (process_resident_memory_bytes))
  open_files: sum by ($service) (max without ($replicas) (process_open_fds))
