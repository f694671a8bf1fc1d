---
galaxy_info:
  role_name: log_level
  namespace: perfward
  author: perfward
  description: Changes a log level of WildFly or JBoss EAP, for good or for a while
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
