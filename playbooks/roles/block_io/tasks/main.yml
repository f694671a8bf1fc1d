---
- name: Check the input
  ansible.builtin.fail:
    msg: "{{ block_io_problem }} Nothing was changed."
  when: block_io_problem | length > 0
  vars:
    block_io_problem: "{{ block_io_settings | block_io_input_problem(block_io_device | default('')) }}"

- name: Follow a link such as /dev/disk/by-id/NAME
  ansible.builtin.stat:
    path: "{{ block_io_device }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  register: block_io_link
  when: block_io_device is match('/dev/.+/')

- name: Change the queue
  vars:
    block_io_queue: /sys/block/{{ block_io_link.stat.lnk_source | default(block_io_device) | basename }}/queue
  block:
    - name: Read the settings
      ansible.builtin.command:
        argv: "{{ block_io_queue | block_io_reader }}"
      register: block_io_first
      check_mode: false
      changed_when: false
      failed_when: false

    - name: Plan the change
      ansible.builtin.set_fact:
        block_io_plan: "{{ block_io_planned }}"
      changed_when: ansible_check_mode and block_io_planned.writes | length > 0
      vars:
        block_io_planned: "{{ block_io_settings | block_io_plan(block_io_queue, block_io_first) }}"

    - name: Report the settings before
      ansible.builtin.set_stats:
        data:
          perfward_before: "{{ block_io_plan.before }}"
          perfward_hosts: "{{ {inventory_hostname: {'before': block_io_plan.before}} }}"
      when: block_io_plan.before | length > 0

    - name: Check that the change can be made
      ansible.builtin.fail:
        msg: "{{ block_io_plan.problem }} Nothing was changed."
      when: block_io_plan.problem | length > 0

    - name: Write the settings
      ansible.builtin.command:
        argv: [tee, "{{ block_io_queue }}/{{ item.name }}"]
        stdin: "{{ item.value }}"
      loop: "{{ block_io_plan.writes }}"
      register: block_io_written
      when: not ansible_check_mode
      changed_when: block_io_written.rc == 0
      failed_when: false  # the read-back says what the kernel refused

    - name: Read the settings back
      ansible.builtin.command:
        argv: "{{ block_io_queue | block_io_reader }}"
      register: block_io_last
      when: block_io_plan.writes | length > 0 and not ansible_check_mode
      changed_when: false

- name: Judge the result
  when: not ansible_check_mode
  vars:
    block_io_result: "{{ block_io_settings | block_io_result(block_io_first if block_io_last is skipped else block_io_last) }}"
  block:
    - name: Report the settings after
      ansible.builtin.set_stats:
        data:
          perfward_after: "{{ block_io_result.after }}"
          perfward_hosts: "{{ {inventory_hostname: {'after': block_io_result.after}} }}"

    - name: Check that the settings are in effect
      ansible.builtin.fail:
        msg: "{{ block_io_result.problem }}"
      when: block_io_result.problem | length > 0
