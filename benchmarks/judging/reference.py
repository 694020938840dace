"""What onnxruntime makes of the original, and whether an importer's answer agrees with it."""

from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto, helper

from surgery.core.contract.changes import Chain
from surgery.core.graph.ops import DRAWS
from tests.robustness.judge import EXACT_OPS, SHAKE_MARGIN, SHAKES
from tests.robustness.judge import runner as plain_runner

TOLERANCE, COARSE_TOLERANCE = 1e-3, 5e-2  # shares of an output's largest finite value
# onnxruntime's own Sigmoid, Tanh and Erf are approximations, good to about this much.
SMALLEST_ERROR = 1e-6
DRAW_COUNT = 400
FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
Arrays = dict[str, np.ndarray]


class Reference:
    """`changes` turn the original's interface into that of the model being judged."""

    def __init__(self, original: onnx.ModelProto):
        self.original, self.run = original, runner(original)
        self.rng = np.random.default_rng(0)

    def carry(self, feeds: Arrays, changes: Chain) -> Arrays:
        return changes.carry([feeds], _oracle(self.run))[0]

    @np.errstate(all="ignore")
    def fault(self, feeds: Arrays, got: Arrays, names: list[str], changes: Chain) -> str:
        """What is wrong with the outputs `names`, if anything."""

        def answers(run):
            return changes.adapt(_oracle(run))([feeds], names)[0]

        draws = [answers(self.run) for _ in range(DRAW_COUNT if self._is_random else 1)]
        for name in names:
            if name not in got:
                return f"there is no output {name}"
            value, drawn = np.ravel(got[name]).astype(float), [_flat(d[name]) for d in draws]
            if any(not np.array_equal(each, drawn[0], equal_nan=True) for each in drawn):
                fault = _implausible(value, drawn)
            elif fault := self._difference(value, drawn[0], []):
                shaken = [_flat(answers(self._shaken_run)[name]) for _ in range(SHAKES)]
                fault = self._difference(value, drawn[0], shaken)
            if fault:
                return f"{name} {fault}"
        return ""

    def _difference(self, got: np.ndarray, expected: np.ndarray, shaken: list[np.ndarray]) -> str:
        if any(each.size != expected.size for each in shaken):
            return ""
        if got.size != expected.size:
            return f"has {got.size} values, not {expected.size}"
        asked = np.isfinite(expected)
        largest = np.abs(expected[asked]).max(initial=0)
        allowed = max(self._tolerance * largest, SMALLEST_ERROR)
        asked &= np.abs(expected) <= np.finfo(np.float32).max
        for each in shaken:
            asked &= np.abs(each - expected) <= allowed / SHAKE_MARGIN
        wrong = np.flatnonzero(asked & ~(np.abs(got - expected) <= allowed))
        if not wrong.size:
            return ""
        first = f"[{wrong[0]}] is {got[wrong[0]]:.6g}, not {expected[wrong[0]]:.6g}"
        return f"is wrong in {wrong.size} of {got.size} values: {first}"

    @cached_property
    def _types(self) -> dict[str, int]:
        graph = onnx.shape_inference.infer_shapes(self.original).graph
        typed = [*graph.input, *graph.value_info, *graph.output]
        return {info.name: info.type.tensor_type.elem_type for info in typed}

    @cached_property
    def _tolerance(self) -> float:
        is_quantised = any("Quantize" in node.op_type for node in self.original.graph.node)
        is_coarse = is_quantised or TensorProto.FLOAT16 in self._types.values()
        return COARSE_TOLERANCE if is_coarse else TOLERANCE

    @cached_property
    def _is_random(self) -> bool:
        return any(
            node.op_type in DRAWS or (node.op_type == "Dropout" and len(node.input) > 2)
            for node in self.original.graph.node
        )

    def _shaken_run(self, feeds: Arrays) -> Arrays:
        """A run in which inputs and rounded results move in their last bits, each value apart.

        Whole numbers and halves are fed as they are: what an op does at a tie is defined.
        """
        run_exposed, run_scaled, rounded = self._shaking
        tensors = run_exposed(feeds)
        moved = {f"{name}.factor": self._factors(tensors[name]) for name in rounded}
        for name, value in feeds.items():
            if value.dtype.kind == "f":
                value = np.where(value * 2 % 1 == 0, value, value * self._factors(value))
            moved[name] = value
        try:
            return run_scaled(moved)
        except Exception:  # a size that depends on values has moved, so the factors do not fit
            return {port.name: np.zeros(0) for port in self.original.graph.output}

    def _factors(self, like: np.ndarray) -> np.ndarray:
        last_bit = max(np.finfo(like.dtype).eps, np.finfo(np.float32).eps)
        return np.asarray(1 + float(last_bit) * self.rng.integers(-2, 3, like.shape), like.dtype)

    @cached_property
    def _shaking(self):
        exposed, scaled, rounded = onnx.ModelProto(), onnx.ModelProto(), []
        exposed.CopyFrom(self.original)
        scaled.CopyFrom(self.original)
        del exposed.graph.output[1:], scaled.graph.node[:]
        for node in self.original.graph.node:
            scaled.graph.node.append(node)
            name, kind = node.output[0], self._types.get(node.output[0])
            is_narrowing = node.op_type == "Cast" and kind == TensorProto.FLOAT16
            if kind in FLOAT_TYPES and (node.op_type not in EXACT_OPS or is_narrowing):
                rounded.append(name)
                plain, factor = f"{name}.plain", f"{name}.factor"
                scaled.graph.node[-1].output[0] = plain
                scaled.graph.node.append(helper.make_node("Mul", [plain, factor], [name]))
                scaled.graph.input.append(helper.make_tensor_value_info(factor, kind, None))
                if name != exposed.graph.output[0].name:
                    exposed.graph.output.add(name=name)
        return runner(exposed), runner(scaled), rounded


def runner(model: onnx.ModelProto):
    """onnxruntime's Bernoulli gives 1 with the chance of 0, so it gets the chance of 0."""
    mended = onnx.ModelProto()
    mended.CopyFrom(model)
    for place, node in reversed(list(enumerate(mended.graph.node))):
        if node.op_type == "Bernoulli":
            chance, stem = node.input[0], node.output[0]
            node.input[0] = f"{stem}.other"
            complement = [
                helper.make_node("Constant", [], [f"{stem}.1"], value_float=1.0),
                helper.make_node("CastLike", [f"{stem}.1", chance], [f"{stem}.one"]),
                helper.make_node("Sub", [f"{stem}.one", chance], [f"{stem}.other"]),
            ]
            for added in reversed(complement):
                mended.graph.node.insert(place, added)
    return plain_runner(mended)


def _oracle(run):
    return lambda calls, wanted: [run(feeds) for feeds in calls]


def _flat(value: np.ndarray) -> np.ndarray:
    return np.ravel(value).astype(float)


def _implausible(got: np.ndarray, draws: list[np.ndarray]) -> str:
    """A random output has to have the size, the range and the spread of onnxruntime's draws."""
    if len({draw.size for draw in draws}) > 1:
        return ""
    if got.size != draws[0].size:
        return f"has {got.size} values, not {draws[0].size}"
    for statistic in (np.min, np.max, np.mean, np.std):
        seen, found = statistic(draws, axis=1), statistic(got)
        margin = np.ptp(seen) / 2 + TOLERANCE * np.abs(draws).max()
        if np.isfinite(margin) and not seen.min() - margin <= found <= seen.max() + margin:
            usual = f"{seen.min():.4g} to {seen.max():.4g}"
            return f"is drawn with the {statistic.__name__} {found:.4g}, not {usual}"
    return ""
