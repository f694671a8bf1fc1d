# It has no histogram. Its mean is in whole milliseconds, over a backend's last 1,024 requests.
title: HAProxy
rank: 85
proxy: true
histograms: {haproxy_backend: 1}
prefixes: [haproxy_]
count: _http_responses_total
mean: _response_time_average_seconds
namespace: []  # it would be HAProxy's own
service: [proxy, backend]
method: []
route: []
release: []
status: [code]
sessions: {code: 1xx}
