parameter_defaults:
  EnableFencing: false
