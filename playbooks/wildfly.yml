---
- name: Change settings of WildFly or JBoss EAP
  hosts: all
  gather_facts: false
  serial: 1  # one server reloads at a time, and a failure spares the rest
  vars:
    ansible_pipelining: true  # keeps the password off the disk
  roles:
    - wildfly
