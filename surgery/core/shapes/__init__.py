"""Shape inference: one pass that carries dtypes, shapes and small values together."""

from surgery.core.shapes.inference import Inference

__all__ = ["Inference"]
