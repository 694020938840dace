"""LiteRT in the place of TFLite Micro, whose Python package exists only for Linux."""

from collections.abc import Mapping

from surgery.core.base.errors import NativeError, listing
from surgery.core.contract.changes import Trace
from surgery.core.contract.emitters import TfliteInterpreter
from surgery.tflite import tools
from surgery.tflite.contents import Contents
from surgery.tflite.interpreters import ARENA_ALIGNMENT, Interpreter, LiteRt, Micro

# What the release in `tools.PACKAGES` has kernels for.
BUILTIN_KERNELS = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND
    BROADCAST_ARGS BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM
    DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL
    EXP EXPAND_DIMS FILL FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GREATER
    GREATER_EQUAL HARD_SWISH IF L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM
    MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD PADV2 PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX
    REDUCE_MIN RELU RELU6 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 ROUND RSQRT
    SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE
    SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TRANSPOSE TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
CUSTOM_KERNELS = """
    CIRCULAR_BUFFER SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank SignalFilterBankLog
    SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalFramer SignalIrfft
    SignalOverlapAdd SignalPCAN SignalRfft SignalStacker SignalWindow TFLM_DECODE
    TFLite_Detection_PostProcess
"""
KERNELS = frozenset((BUILTIN_KERNELS + CUSTOM_KERNELS).split())
# TFLite Micro's planner leaves gaps, and keeps records of ops and of channels in the arena.
ARENA_FOR_A_LIVE_BYTE, ARENA_FOR_AN_OP, ARENA_FOR_A_CHANNEL, ARENA_BASE = 2, 768, 8, 4096

UNCHECKED = "the types that its kernels take, the values that it gives and the arena are unchecked"


class MicroStandIn(LiteRt):
    """Runs a file in LiteRT, if TFLite Micro has a kernel for each of its ops."""

    @property
    def missing_kernels(self) -> list[str]:
        return [kind for kind in self.contents.ops if kind not in KERNELS]

    def load(self) -> None:
        self._require_kernels()
        super().load()

    def run(self, feeds: Trace, wires: Mapping[str, str] | None = None) -> Trace:
        self._require_kernels()
        return super().run(feeds, wires)

    def _require_kernels(self) -> None:
        if self.missing_kernels:
            raise NativeError(f"{Micro.name} has no kernel for {listing(self.missing_kernels)}")


def generous_arena(contents: Contents) -> int:
    """An estimate for the firmware to start from. No budget is held to it."""
    size = (
        ARENA_FOR_A_LIVE_BYTE * max((op.live_bytes for op in contents.operators), default=0)
        + ARENA_FOR_AN_OP * len(contents.operators)
        + ARENA_FOR_A_CHANNEL * contents.channels
        + ARENA_BASE
    )
    return size + -size % ARENA_ALIGNMENT


def interpreter_for(name: TfliteInterpreter | None) -> type[Interpreter]:
    if name != "micro":
        return LiteRt
    return MicroStandIn if tools.missing(Micro.module) else Micro


def why_not_in_micro() -> str:
    return f"its Python package {tools.absence(Micro.module)}"
