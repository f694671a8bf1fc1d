title: Envoy
rank: 90
proxy: true
histograms: {envoy_http_downstream_rq_time: 0.001}
prefixes: [envoy_]
never: {envoy_http_conn_manager_prefix: admin|stats|agent|async-client|.*ready.*}
method: []
route: [envoy_http_conn_manager_prefix]
failed: envoy_http_downstream_rq_xx
status: [envoy_response_code_class]
failures: 5(xx)?
refusals: 4(xx)?
