# Any other histogram or summary of request durations. The other files override these keys; see docs/prometheus.md.
# A list of labels is in order of preference. Patterns are regular expressions that match a whole value.
title: Request durations
rank: 50  # a service that several conventions report is counted by the lowest

like: (?i)(?=.*(duration|latency|seconds|_time))(?=.*(http|request|rpc|server|handl)).*
unlike:  # by the reason that `init` gives
  of calls between services: (.*_)?(service_graph|hubble)_.*
  a client's: (?i).*(client|outgoing|outbound|upstream|downstream|external|egress|backend|dial|connect|dns|tls).*
  a store's or a queue's: (?i)(.*_)?(db|database|sql|jdbc|redis|mongodb|elasticsearch|s3|kafka|queue|cache|pool)(_.*)?
  not of whole requests: (?i).*(size|bytes|_active|in_?flight|in_?progress|wait|first_(byte|token)|(per_output|inter)_token|prefill|decode|header|highr).*
  the control plane's: >-
    (apiserver|etcd|kube[a-z]*|coredns|scheduler|workqueue|controller_runtime|authentication|authorization|storage_operation|certmanager|pilot|istiod|galley|cilium|calico|argocd)_.*
  the monitoring's: (prometheus|promhttp|alertmanager|grafana|thanos|loki|tempo|cortex|mimir|otelcol|vm[a-z]*|perfward)_.*
  a runtime's: (go|jvm|python|nodejs|dotnet|process|scrape)_.*

cluster: [cluster, k8s_cluster_name]
environment: [env, environment, deployment_environment_name, deployment_environment]
namespace: [k8s_namespace_name, exported_namespace, namespace, kubernetes_namespace, service_namespace]
service: [exported_job, application, service_name, app_kubernetes_io_name, app, service, job]
method: [method, http_request_method, http_method, grpc_service, rpc_service]
route: [route, http_route, uri, handler, path, view, grpc_method, rpc_method, operation, url, exported_endpoint, endpoint]
release: [version, service_version, app_version, app_kubernetes_io_version]

status:
  [code, status, status_code, http_response_status_code, http_status_code, http_status, response_code, grpc_code,
   grpc_status, grpc_status_code, rpc_grpc_status_code, rpc_response_status_code, rpc_status_code,
   rpc_connect_rpc_error_code, grpc_response_status, statusCode, statuscode, http_code, outcome, result]
# A label is taken for a status only if it has one of these values, or a failure's or a refusal's.
successes: (?i)[1-3]..|[0-3]|ok|success(ful)?|succeeded|completed?|(status_code_)?(ok|unset)
# HTTP's 5xx, and the gRPC codes that are the server's fault, by name or by number.
failures: (?i)5..|2|4|12|13|14|15|(server_?|status_code_)?error|fail(ed|ure)|unknown|internal|unavailable|unimplemented|deadline_?exceeded|data_?loss
also_failed: {response_code: "0", http_status_code: "0", http_response_status_code: "0"}  # no answer was sent
refusals: (?i)4..|client_?error|[35789]|16|not_?found|invalid_?argument|permission_?denied|unauthenticated|resource_?exhausted|failed_?precondition
sessions: {grpc_type: ".*stream.*", code: "101", status: "101", status_code: "101", response_code: "101", http_status: "101", http_status_code: "101", http_response_status_code: "101"}
