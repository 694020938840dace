- id: surgery-check
  name: surgery check
  description: Stop a model that the target's importer would refuse or get wrong.
  entry: surgery check --quiet
  language: python
  files: (?i)(?<!\.tail)\.onnx$
  require_serial: true
