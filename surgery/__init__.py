"""Make trained models embeddable, and prove that they still compute the same."""

import os

# onnxruntime reads this on import, and child processes inherit it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.1.0"
