---
- name: Change a log level of WildFly or JBoss EAP
  hosts: all
  gather_facts: false
  vars:
    ansible_pipelining: true  # keeps the password off the disk
  roles:
    - log_level
