---
galaxy_info:
  role_name: wildfly
  namespace: perfward
  author: perfward
  description: Changes settings of WildFly or JBoss EAP, and reads them back
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
