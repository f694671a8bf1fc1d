---
# The tasks only send requests. filter_plugins/wildfly.py writes them and judges the answers.
- name: Check the input
  ansible.builtin.fail:
    msg: "{{ wildfly_problem }}"
  when: wildfly_problem | length > 0
  vars:
    wildfly_problem: "{{ wildfly_job | wildfly_input_problem(wildfly_password_file) }}"

- name: Change the settings
  module_defaults:
    ansible.builtin.uri:
      url: "{{ wildfly_job.url }}"
      method: POST
      body_format: json
      url_username: "{{ wildfly_user }}"
      url_password: "{{ lookup('ansible.builtin.file', wildfly_password_file) }}"
      ca_path: "{{ wildfly_ca_file or omit }}"
      follow_redirects: none
      use_proxy: false
      use_netrc: false
      timeout: 30
  block:
    # Requests are no_log: besides the password, an answer can hold a datasource's.
    - name: Read the settings
      ansible.builtin.uri:
        body: "{{ wildfly_job | wildfly_query }}"
      register: wildfly_first
      until: wildfly_first | wildfly_settled or wildfly_first.attempts | default(1) >= 4
      retries: 5
      delay: 1
      check_mode: false
      failed_when: false
      no_log: true

    - name: Plan the change
      ansible.builtin.set_fact:
        wildfly_plan: "{{ wildfly_planned }}"
      changed_when: ansible_check_mode and (wildfly_planned.write is not none or wildfly_planned.reload)
      vars:
        wildfly_planned: "{{ wildfly_job | wildfly_plan(wildfly_first) }}"

    - name: Report the settings before
      ansible.builtin.set_stats:
        data:
          perfward_before: "{{ wildfly_plan.before }}"
          perfward_hosts: "{{ {inventory_hostname: {'before': wildfly_plan.before}} }}"
      when: wildfly_report and wildfly_plan.before | length > 0

    - name: Check that the change can be made
      ansible.builtin.fail:
        msg: "{{ wildfly_plan.problem }} Nothing was changed."
      when: wildfly_plan.problem | length > 0

    - name: Write the settings, all or none
      ansible.builtin.uri:
        body: "{{ wildfly_plan.write }}"
      register: wildfly_written
      when: wildfly_plan.write is not none and not ansible_check_mode
      changed_when: wildfly_written.status | default(-1) == 200
      failed_when: false
      no_log: true

    - name: Check the write
      ansible.builtin.fail:
        msg: "{{ wildfly_job | wildfly_trouble(wildfly_written) }}"
      when: wildfly_written is not skipped and wildfly_written is not changed

    # The server may close the connection before it answers. The read-back shows whether it reloaded.
    - name: Reload the server
      ansible.builtin.uri:
        body: {operation: reload}
      when: wildfly_plan.reload and not ansible_check_mode
      changed_when: true
      failed_when: false
      no_log: true

    - name: Read the settings back
      ansible.builtin.uri:
        body: "{{ wildfly_job | wildfly_query }}"
      register: wildfly_last
      when: (wildfly_plan.write is not none or wildfly_plan.reload) and not ansible_check_mode
      until: wildfly_last | wildfly_settled or wildfly_last.attempts | default(1) >= wildfly_reload_seconds | int
      retries: "{{ wildfly_reload_seconds | int + 1 }}"
      delay: 1
      failed_when: false
      no_log: true

- name: Judge the result
  when: not ansible_check_mode
  vars:
    wildfly_result: "{{ wildfly_job | wildfly_result(wildfly_first, wildfly_first if wildfly_last is skipped else wildfly_last) }}"
  block:
    - name: Report the settings after
      ansible.builtin.set_stats:
        data:
          perfward_after: "{{ wildfly_result.after }}"
          perfward_hosts: "{{ {inventory_hostname: {'after': wildfly_result.after}} }}"
      when: wildfly_report and wildfly_result.after | length > 0

    - name: Check that the settings are in effect
      ansible.builtin.fail:
        msg: "{{ wildfly_result.problem }}"
      when: wildfly_result.problem | length > 0
