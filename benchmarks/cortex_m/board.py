"""Links a model with `board.c`, and runs it in QEMU."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
TOOLS = ("arm-none-eabi-gcc", "arm-none-eabi-size", "qemu-system-arm")
COMPILE = """
    arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -mfpu=fpv4-sp-d16 -mfloat-abi=hard -O2
    --specs=nano.specs -nostartfiles -ffunction-sections -fdata-sections -Wl,--gc-sections
"""
EMULATE = """
    qemu-system-arm -M mps2-an386 -nographic -nic none -semihosting -icount shift=0,sleep=off
    -kernel image.elf
"""
INSTRUCTIONS_A_TICK = 40
SECONDS = 600
FIELD = re.compile(r'^ +(?:const )?(\w+) \*?(\w+)(?:\[(\w+)\])?;(?:  // "(.*)")?', re.MULTILINE)


@dataclass(frozen=True)
class Buffer:
    name: str  # of the tensor
    c_type: str
    variable: str
    size: int

    @property
    def dtype(self) -> np.dtype:
        return np.dtype({"float": "f4", "double": "f8"}.get(self.c_type) or self.c_type[:-2])


@dataclass(frozen=True)
class Firmware:
    """`glue` declares the buffers, and defines `void reset(void)` and `int step(void)`."""

    sources: Sequence[Path]
    glue: str
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]


@dataclass(frozen=True)
class Measurement:
    outputs: list[dict[str, np.ndarray]]  # flat, for each call
    instructions: int  # a call, on average
    flash: int
    ram: int  # static data, and the stack at its deepest


def is_installed() -> bool:
    return all(map(shutil.which, TOOLS))


def generated(header: Path) -> Firmware:
    """What `--target no-runtime --emit c` wrote, driven as its header says."""
    text = header.read_text()
    name = re.search(r"void (\w+_model)_reset", text)[1]
    sizes = dict(re.findall(r"#define (\w+) (\d+)", text))

    def fields(struct: str) -> list[tuple[str, ...]]:
        return FIELD.findall(re.search(rf"\{{([^}}]*)\}} {name}_{struct};", text)[1])

    def size_of(field: str) -> int:
        return int(sizes[f"{name.removesuffix('model')}{field}_size".upper()])

    inputs = [Buffer(own, kind, f"in_{f}", size_of(f)) for kind, f, _, own in fields("inputs")]
    outputs = [
        Buffer(own or f, kind, f"outputs.{f}", int(sizes.get(size, size)))
        for kind, f, size, own in fields("outputs")
    ]
    glue = f"""
        #include "{header.absolute()}"
        {" ".join(f"static {b.c_type} {b.variable}[{b.size}];" for b in inputs)}
        static {name} model;
        static {name}_outputs outputs;
        static const {name}_inputs inputs = {{{", ".join(b.variable for b in inputs)}}};
        static void reset(void) {{ {name}_reset(&model); }}
        static int step(void) {{ return {name}_step(&model, &inputs, &outputs); }}
    """
    return Firmware([header.with_suffix(".c")], glue, inputs, outputs)


def measure(firmware: Firmware, calls: Sequence[Mapping[str, np.ndarray]]) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flash, static_ram = _link(firmware, folder)
        given = (np.asarray(call[b.name], b.dtype) for call in calls for b in firmware.inputs)
        requests = [np.uint32(len(calls)), *given]
        (folder / "requests").write_bytes(b"".join(each.tobytes() for each in requests))
        _run(EMULATE.split(), folder)
        replies = (folder / "replies").read_bytes()
    outputs = [(b.name, b.dtype, (b.size,)) for b in firmware.outputs]
    layout = np.dtype([("outputs", outputs), ("status", "u4"), ("ticks", "u4")])
    rows, stack = np.frombuffer(replies[:-4], layout), int.from_bytes(replies[-4:], "little")
    if len(rows) != len(calls) or rows["status"].any():
        raise RuntimeError(f"the model's steps gave the statuses {rows['status']}")
    values = [{b.name: row[b.name] for b in firmware.outputs} for row in rows["outputs"]]
    instructions = round(rows["ticks"].mean() * INSTRUCTIONS_A_TICK)
    return Measurement(values, instructions, flash, static_ram + stack)


def _link(firmware: Firmware, folder: Path) -> tuple[int, int]:
    """The image's flash, and its static RAM."""
    reads = " ".join(f"RECEIVE({buffer.variable});" for buffer in firmware.inputs)
    writes = " ".join(f"SEND({buffer.variable});" for buffer in firmware.outputs)
    (folder / "model.inc").write_text(
        f"{firmware.glue}\n"
        f"static void read_inputs(void) {{ {reads} }}\n"
        f"static void write_outputs(void) {{ {writes} }}\n"
    )
    sources = [HERE / "board.c", *(source.absolute() for source in firmware.sources)]
    _run([*COMPILE.split(), "-I.", "-T", HERE / "board.ld", *sources, "-lm", "-oimage.elf"], folder)
    text, data, bss = map(int, _run(["arm-none-eabi-size", "image.elf"], folder).split()[6:9])
    return text + data, data + bss


def _run(command: Sequence[str | Path], folder: Path) -> str:
    done = subprocess.run(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr[-2000:]}")
    return done.stdout
