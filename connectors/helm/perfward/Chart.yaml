apiVersion: v2
name: perfward
description: A streaming performance anomaly detector for production services
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.25.0-0"
