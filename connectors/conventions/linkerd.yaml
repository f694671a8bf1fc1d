title: Linkerd
rank: 70
proxy: true
histograms: {response_latency_ms: 0.001}
only: {direction: inbound|}  # the caller's proxy reports each request too
never: {target_port: "4191", route_name: probe}  # the proxy's own port, and the kubelet's probes
service: [deployment, statefulset, daemonset, replicaset, app, job]
method: []
route: []
failed: response_total  # it also tells a gRPC failure, whose status is 200
status: [status_code, classification]
