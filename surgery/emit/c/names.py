"""The names in a model's C interface."""

import re
from pathlib import Path

import numpy as np

from surgery.core.graph import DType
from surgery.core.program import Program
from surgery.emit.lowering.values import kind_of
from surgery.emit.shared.naming import Scope, port_names, quoted, snake, tensor_words, words_of

# The keywords of C and C++, which may include the header, and lower-case macros.
RESERVED = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t
    char32_t char8_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
    errno explicit export extern false float for friend goto i386 if imaginary inline int int16_t
    int32_t int64_t int8_t linux long math_errhandling mutable namespace new noexcept noreturn not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    restrict return short signed sizeof static static_assert static_cast stderr stdin stdout struct
    switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual
    uint16_t uint32_t uint64_t uint8_t union unix unsigned using virtual void volatile wchar_t while
    xor xor_eq
""".split()  # noqa: SIM905
STANDARD_HEADERS = ("features", "float", "math", "stddef", "stdint", "stdio", "stdlib", "string")


class CNames:
    def __init__(self, program: Program, file: Path) -> None:
        """`file` is the model, or any other file with its stem in the folder that is written."""
        stem = file.stem
        self.prefix = Scope(snake, _other_prefixes(file)).claim(words_of(stem, "model"))
        usable = re.fullmatch(r"[\w .+-]+", stem, re.ASCII) and stem.lower() not in STANDARD_HEADERS
        stem = stem if usable else f"{self.prefix}_model"
        self.header, self.source = f"{stem}.h", f"{stem}.c"
        scope = Scope(snake, RESERVED)
        growing = {n for w in program.state if w.growing is not None for n in (w.input, w.output)}
        self._fields = {
            name: scope.claim(tensor_words(name), ["_shape", *["_length"] * (name in growing)])
            for name in port_names(program)
        }

    def field(self, tensor_name: str) -> str:
        return self._fields[tensor_name]

    def macro(self, *words: str) -> str:
        return "_".join((self.prefix, *words)).upper()


def _other_prefixes(file: Path) -> set[str]:
    """Those of the other results of a run, whose names may be the same once they are safe."""
    own = f"the model {quoted(f'{file.stem}.onnx')}."
    headers = (path.read_text(encoding="utf-8") for path in file.parent.glob("*.h"))
    others = "".join(text for text in headers if own not in text)
    return set(re.findall(r"^#ifndef (\w+)_h_included$", others.lower(), re.MULTILINE))


def c_type(dtype: DType | None) -> str:
    """C has no 16-bit float, so the caller converts those."""
    if kind_of(dtype) == "float":
        return "double" if dtype == "float64" else "float"
    return "uint8_t" if dtype == "bool" else f"{dtype}_t"


def c_dtype(dtype: DType | None) -> DType:
    """`c_type` as NumPy has it."""
    return np.dtype(c_type(dtype).removesuffix("_t").replace("float", "float32"))
