"""What a `.tflite`, its wrapper and TFLite Micro take together on a Cortex-M4F."""

import contextlib
import functools
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import yaml

from surgery.core.analysis.summary import summarise
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.footprint import Footprint, LayerBytes
from surgery.core.graph import Tensor
from surgery.core.program import Program
from surgery.emit.c.capacities import Limits
from surgery.emit.c.names import CNames
from surgery.emit.c.tail import CTail
from surgery.emit.lowering import lower
from surgery.tflite.contents import Contents, Operator
from surgery.tflite.interpreters import ARENA_ALIGNMENT, Micro

Kernels: TypeAlias = Literal["reference", "cmsis-nn"]

SIZES = Path(__file__).with_name("library_sizes.yaml")
# Bytes of scratch that CMSIS-NN asks for, for each value of an op's window.
CMSIS_SCRATCH = {"AVERAGE_POOL_2D": 4, "CONV_2D": 4, "DEPTHWISE_CONV_2D": 2}
CODE_FOR_A_TAIL_NODE = 400
# An integer layer keeps 8 bytes a channel in the arena, which is what this many of floats save.
FLOAT_BYTES_FOR_A_CHANNEL = 11


def arena_for(model: Micro, kernels: Kernels) -> int:
    if kernels == "reference":
        return model.arena
    ops = model.contents.operators
    peak = max((op.live_bytes for op in ops), default=0)
    scratch = max((op.live_bytes + _cmsis_scratch(op) for op in ops), default=0) - peak
    return model.arena + scratch + -scratch % ARENA_ALIGNMENT


def _cmsis_scratch(op: Operator) -> int:
    return 0 if op.is_float else CMSIS_SCRATCH.get(op.kind, 0) * op.window


def footprint_of(
    program: Program, contents: Contents, path: Path, arena: int | None, kernels: Kernels
) -> Footprint:
    """With the wrapper's buffers and the tail. Without an arena, there is no figure for RAM."""
    file = footprint_of_file(contents, path, arena, kernels)
    wired = {wire.input for wire in program.state}
    own_outputs = [tensor for tensor in program.outputs if tensor in program.graph.outputs]
    tail_flash, tail_ram = _tail_bytes(program, path)
    ram = {
        "arena": arena or 0,
        "state": sum(_bytes(tensor) for tensor in program.graph.inputs if tensor.name in wired),
        "outputs": sum(map(_bytes, own_outputs)),
        "tail": tail_ram,
    }
    flash = {**file.flash, "tail": tail_flash}
    return replace(file, flash=flash, ram={**ram, **file.ram} if arena else {})


def footprint_of_file(
    contents: Contents, path: Path, arena: int | None, kernels: Kernels
) -> Footprint:
    sizes = _sizes()
    flash = {"model": path.stat().st_size, "TFLite Micro": _code_bytes(contents, kernels)}
    ram = {
        "arena": arena or 0,
        "TFLite Micro": sizes["statics"] + sizes["statics_for_an_op"] * len(contents.ops),
        "stack": sizes[kernels]["stack"],
    }
    floats = max((op.live_bytes for op in contents.operators if op.is_float), default=0)
    floats = max(floats - FLOAT_BYTES_FOR_A_CHANNEL * contents.channels, 0)
    is_quantised = any(port.scale for port in contents.inputs)
    savings = (0, 0) if is_quantised else (contents.float_weights, floats)
    return Footprint(path.name, flash, ram if arena else {}, _layers(contents), *savings)


def cmsis_note(contents: Contents, kernels: Kernels) -> list[str]:
    """It does next to nothing for floats."""
    if kernels == "cmsis-nn" or not any(port.scale for port in contents.inputs):
        return []
    more = _code_bytes(contents, "cmsis-nn") - _code_bytes(contents, "reference")
    return [
        f"CMSIS-NN runs it several times as fast, in {more:,} bytes more of flash; "
        "--emit tflite:kernels=cmsis-nn counts those"
    ] if more > 0 else []  # fmt: skip


def _code_bytes(contents: Contents, kernels: Kernels) -> int:
    sizes = _sizes()
    table, ops = sizes[kernels], set(contents.ops)
    own = sum(table["own"].get(op, sizes["unknown_op"]) for op in ops)
    shared = sum(size for size, *users in table["shared"] if ops.intersection(users))
    return int(sizes["base"] + own + shared)


@functools.cache
def _sizes() -> dict[str, Any]:
    sizes: dict[str, Any] = yaml.safe_load(SIZES.read_text(encoding="utf-8"))
    sizes["cmsis-nn"]["own"] = sizes["reference"]["own"] | sizes["cmsis-nn"]["own"]
    return sizes


def _layers(contents: Contents) -> list[LayerBytes]:
    flash: Counter[str] = Counter()
    ram: Counter[str] = Counter()
    for op in contents.operators:
        flash[op.layer] += op.weight_bytes
        ram[op.layer] = max(ram[op.layer], op.live_bytes)
    return [LayerBytes(layer, flash[layer], ram[layer]) for layer in flash]


def _tail_bytes(program: Program, path: Path) -> tuple[int, int]:
    """With the C emitter's default limits. A tail that it refuses is not firmware."""
    with contextlib.suppress(SurgeryError):
        if program.tail:
            tail = CTail(program, lower(program.tail), CNames(program, path), 1, Limits(None, None))
            cost = summarise(program.tail).cost
            return cost.weight_bytes + CODE_FOR_A_TAIL_NODE * cost.nodes, tail.workspace.total_bytes
    return 0, 0


def _bytes(tensor: Tensor) -> int:
    return (tensor.size or 0) * (tensor.dtype.itemsize if tensor.dtype else 0)
