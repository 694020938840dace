"""The call to onnxsim. It runs in a child process, which imports only this module."""

import os
from collections.abc import Collection

from surgery.core.base.isolation import Worker

REFUSED_PASSES = (
    # These add ops that importers lack.
    "fuse_attention",
    "fuse_consecutive_log_softmax",
    "fuse_gelu",
    "fuse_gqa",
    "fuse_layer_norm",
    "fuse_lp_normalization",
    "fuse_rms_norm",
    "fuse_rope",
    # These add nodes.
    "fuse_matmul_add_bias_into_gemm_batched",
    "fuse_qkv",
    # Zero padding is not MaxPool's padding, for negative inputs.
    "fuse_pad_into_pool",
    # A saturated Sigmoid or Softmax has ties that its input lacks.
    "eliminate_nop_monotone_argmax",
)

_worker = Worker("onnxsim")


def fuse(model: bytes, also_refused: Collection[str]) -> bytes:
    """Raises `NativeError` if onnxsim fails, crashes or hangs."""
    return _worker.call(_simplify, model, [*REFUSED_PASSES, *also_refused])


def _simplify(model: bytes, refused: list[str]) -> bytes:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import onnx
    import onnxsim

    simplified, _ = onnxsim.simplify(
        onnx.ModelProto.FromString(model),
        skipped_optimizers=refused,
        skip_constant_folding=True,  # it would swell files and dequantise weights
        certify=False,
    )
    return simplified.SerializeToString()
