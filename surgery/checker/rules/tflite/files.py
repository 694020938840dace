"""What keeps a finished `.tflite` from running. The target's own interpreter has the last word."""

from collections.abc import Iterator

from surgery.checker import Finding, Target
from surgery.checker.rule import tflite_rule
from surgery.tflite.examination import Attempt
from surgery.tflite.interpreters import LiteRt, Micro

REBUILD = "`surgery fix --emit tflite` with this target builds it anew"


@tflite_rule("missing-kernel")
def missing_kernel(attempt: Attempt, target: Target) -> Iterator[Finding]:
    """A `.tflite` has an op for which the interpreter has no kernel.

    If your application registers a kernel of its own for it, ignore this rule.
    """
    name = Micro.name if target.tflite_interpreter == "micro" else LiteRt.name
    for kind, words in attempt.missing_kernels.items():
        message = f"{name} has no kernel for {kind}"
        help = f"{REBUILD} from other ops, best from the model that it was made from"
        yield Finding(None, message, importer_error=words, help=help)


@tflite_rule("hybrid-op")
def hybrid_op(attempt: Attempt, target: Target) -> Iterator[Finding]:
    """A layer of a `.tflite` has integer weights and reads floats.

    TensorFlow writes such layers for `Optimize.DEFAULT` without a representative dataset. TFLite
    Micro has kernels only for layers that are all floats or all integers.
    """
    help = f"{REBUILD} in floats, or with --quantise int8 --inputs SAMPLE.npz in integers"
    for position in attempt.file.hybrid_ops:
        layer = attempt.file.contents.operators[position].layer
        yield Finding(None, f"{layer} has integer weights and reads floats", help=help)


@tflite_rule("external-weights")
def external_weights(attempt: Attempt, target: Target) -> Iterator[Finding]:
    """A `.tflite` keeps weights behind its flatbuffer, where TFLite Micro does not look.

    It runs without a word, on whatever its arena holds. ai-edge-quantizer and converters of large
    models write such files.
    """
    if count := attempt.file.external_bytes:
        message = f"{count:,} bytes of weights lie outside the flatbuffer, and would not be read"
        yield Finding(None, message, help=f"{REBUILD}, with the weights inside")


@tflite_rule("interpreter-refusal")
def interpreter_refusal(attempt: Attempt, target: Target) -> Iterator[Finding]:
    """The interpreter does not load or run a `.tflite`, for a reason that no other rule gives.

    Most often a kernel lacks a type, such as uint8, int64 or the float16 of halved weights.
    """
    hybrids = (attempt.file.contents.operators[at].layer for at in attempt.file.hybrid_ops)
    is_explained = attempt.missing_kernels or any(layer in attempt.refusal for layer in hybrids)
    if attempt.refusal and not is_explained:
        yield Finding(None, attempt.refusal, help=REBUILD)
