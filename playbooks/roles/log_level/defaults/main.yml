---
# The server is found through the wildfly role's variables.
log_level_settings: "{{ perfward_settings | default({}) }}"
log_level_logger: ROOT  # or a category, such as com.example.shop
log_level_hold_seconds: 0  # above 0: wait this long, then put the earlier level back
