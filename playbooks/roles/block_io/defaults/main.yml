---
# block_io_device has no default: only a device that you name is changed.
block_io_settings: "{{ perfward_settings | default({}) }}"
