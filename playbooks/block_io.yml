---
- name: Change a block device's scheduler and read-ahead
  hosts: all
  gather_facts: false
  serial: 1  # a failure spares the rest
  vars:
    ansible_pipelining: true
  roles:
    - block_io
