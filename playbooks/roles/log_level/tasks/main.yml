---
- name: Set the level
  ansible.builtin.include_role:
    name: wildfly
  vars:
    wildfly_settings: "{{ log_level_settings }}"
    wildfly_known_settings: "{{ log_level_definition }}"

- name: Put the earlier level back after a while
  when: log_level_hold_seconds | int > 0 and not ansible_check_mode
  block:
    - name: Remember the earlier level
      ansible.builtin.set_fact:
        log_level_earlier: "{{ wildfly_plan.before }}"

    - name: Hold the level
      ansible.builtin.wait_for:
        timeout: "{{ log_level_hold_seconds | int }}"
  always:
    - name: Restore the level
      ansible.builtin.include_role:
        name: wildfly
      vars:
        wildfly_settings: "{{ log_level_earlier }}"
        wildfly_known_settings: "{{ log_level_definition }}"
        wildfly_report: false
