---
wildfly_settings: "{{ perfward_settings | default({}) }}"
wildfly_allow_reload: "{{ perfward_allow_reload | default(false) }}"

wildfly_management_url: http://127.0.0.1:9990  # as seen from the host
wildfly_user: perfward
wildfly_password_file: ""  # on the machine that runs Ansible
wildfly_ca_file: ""  # on the host
wildfly_reload_seconds: 120

wildfly_worker: default
wildfly_datasource: ExampleDS
wildfly_ejb_pool: slsb-strict-max-pool
wildfly_server: default-server
wildfly_listener: default

wildfly_extra_settings: {}
wildfly_report: true
