title: Traefik
rank: 80
proxy: true
histograms: {traefik_service_request_duration_seconds: 1}
prefixes: [traefik_]
never: {service: .*@internal, exported_service: .*@internal}
namespace: []  # it would be Traefik's own
service: [exported_service, service]
route: []
release: []
failures: 5..|499  # the client gave up waiting
sessions: {protocol: websocket|sse}
