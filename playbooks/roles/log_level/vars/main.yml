---
log_level_definition:
  log_level:
    address: /subsystem=logging/{{ 'root-logger' if log_level_logger == 'ROOT' else 'logger' }}={{ log_level_logger }}
    attribute: level
    choices: [ALL, FINEST, FINER, TRACE, DEBUG, FINE, CONFIG, INFO, WARN, WARNING, ERROR, SEVERE, FATAL, "OFF"]
    reload: false
    kind: logger
