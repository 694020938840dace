"""Measurements. None of them is a test."""

import surgery  # noqa: F401  (turns off onnxruntime's telemetry)
