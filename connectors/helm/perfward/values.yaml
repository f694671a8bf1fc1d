# See docs/kubernetes.md.
prometheus:
  url: ""  # such as http://prometheus-operated.monitoring:9090. Every service in it is found and judged.

image:  # none is published: build one from the Dockerfile
  repository: localhost/perfward
  tag: ""  # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

config: {}  # perfward.yaml; see docs/configuration.md. With `kafka`, the pods are Kafka workers.
replicas: 1  # more need config.kafka
externalUrl: ""  # that alerts link to. $(POD_NAME) is each pod's name. By default its address within the cluster.

secrets: []  # names of existing Secrets, each mounted at /etc/perfward/secrets/NAME
configMaps: []  # names of existing ConfigMaps, for bundles and the like, each mounted at /etc/perfward/files/NAME

persistence:  # not used on Kafka
  size: 10Gi
  storageClass: ""  # by default the cluster's

serviceMonitor:
  enabled: auto  # if the cluster has the Prometheus Operator's resources
  labels: {}  # with `auto` and none here, those that the cluster's Prometheus selects
  endpoint: {}  # more of its fields, such as interval or tlsConfig

prometheusRule:
  enabled: auto
  labels: {}

dashboards:
  enabled: true
  labels: {grafana_dashboard: "1"}  # those that Grafana's sidecar looks for
  annotations: {}

resources:
  requests: {cpu: 100m, memory: 512Mi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

serviceAccountName: ""
sidecars: []  # containers, such as a proxy that signs requests to Prometheus
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
