---
galaxy_info:
  role_name: block_io
  namespace: perfward
  author: perfward
  description: Changes a Linux block device's scheduler and read-ahead, and reads them back
  license: Apache-2.0
  min_ansible_version: "2.19"
dependencies: []
