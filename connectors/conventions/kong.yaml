title: Kong
rank: 80
proxy: true
histograms: {kong_request_latency_ms: 0.001, kong_latency: 0.001}
only: {type: request|}  # Kong 2 has its three latencies in one histogram
prefixes: [kong_]
namespace: []  # it would be Kong's own
service: [exported_service, service]
route: [route]
release: []
failed: kong_http_requests_total
failures: 5..|499  # the client gave up waiting
