import surgery  # noqa: F401  (turns off onnxruntime's telemetry before any test imports it)
