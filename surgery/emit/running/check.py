"""Runs an emitter's code on the inputs that the result was verified on, and says how that went."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from surgery.core.contract.emitters import Emission, Mismatch
from surgery.emit.running.compiled import CHost, CompiledHost, CSharpHost
from surgery.emit.running.module import PythonHost
from surgery.emit.running.state_check import check_class, check_state
from surgery.emit.running.tail_check import HELP, Code, TailCheck
from surgery.emit.running.toolchains import (
    HostFailure,
    SlowBuild,
    Toolchain,
    c_toolchains,
    csharp_toolchains,
)

Report: TypeAlias = dict[str, Any]  # for the manifest

AT_LIMITS = "every input that was tried passes one of its limits"
NO_CASES = "the result was not compared on any input"


@dataclass(frozen=True)
class Compiled:
    """A language that needs a compiler."""

    host: Callable[..., CompiledHost]
    toolchains: Callable[[], Sequence[Toolchain]]
    compilers: str  # those that are looked for


C = Compiled(CHost, c_toolchains, "cc, gcc or clang")
OPTIMISED_C = replace(C, toolchains=partial(c_toolchains, ["-O2"]))  # as a whole model is built
CSHARP = Compiled(CSharpHost, csharp_toolchains, "mcs or csc with mono, or dotnet")


def check_python(emission: Emission, code: Code) -> Report:
    _declare_limits(emission, code)
    if not emission.cases:
        return _not_run(emission, code, NO_CASES)
    host = PythonHost([code.subject])
    tail_calls = TailCheck(emission, code, host, lambda twin: PythonHost([twin])).compare()
    if code.lowered and not tail_calls:
        return _not_run(emission, code, AT_LIMITS)
    if not code.subject.is_whole and not check_class(emission, code, host):
        return _not_run(emission, code, "it can take none of the inputs that were tried")
    emission.notes.append("the generated Python was run, and agrees with onnxruntime")
    return _report("python", "", tail_calls)


def check_compiled(emission: Emission, code: Code, language: Compiled) -> Report:
    """A toolchain is blamed for a failed build only if it cannot build the kernels either."""
    program = emission.program
    _declare_limits(emission, code)
    if not emission.cases:
        return _not_run(emission, code, NO_CASES)
    if not program.state and not code.lowered:
        return _not_run(emission, code, "it has no state or tail to compute")
    faults = []
    for toolchain in language.toolchains():
        try:
            with contextlib.closing(language.host([code.subject], toolchain)) as host:
                return _compare(emission, code, language, toolchain, host)
        except HostFailure as failure:
            fault = failure if isinstance(failure, SlowBuild) else _fault_of(toolchain, language)
            if not fault:
                message = f"the generated {code.language} fails with {toolchain.name}: {failure}"
                raise Mismatch(message, HELP) from None
            faults.append(f"{toolchain.name} does not work here ({fault})")
    missing = f"no compiler is on the PATH ({language.compilers})"
    return _not_run(emission, code, "; ".join(faults) or missing)


def _compare(
    emission: Emission, code: Code, language: Compiled, toolchain: Toolchain, host: CompiledHost
) -> Report:
    parts = []
    if emission.program.state and not code.subject.is_whole:
        check_state(emission, code, host)
        parts.append("state")
    check = TailCheck(emission, code, host, lambda twin: language.host([twin], toolchain))
    if tail_calls := check.compare():
        parts.append("outputs" if code.subject.is_whole else "tail")
    elif code.lowered:
        return _not_run(emission, code, AT_LIMITS)
    emission.notes.append(
        f"the generated {code.language} was built with {toolchain.name} and run, "
        f"and agrees with onnxruntime on its {' and '.join(parts)}"
    )
    return _report(toolchain.name, "", tail_calls)


def _declare_limits(emission: Emission, code: Code) -> None:
    if code.lowered:
        emission.conditions.extend(code.lowered.conditions)


def _fault_of(toolchain: Toolchain, language: Compiled) -> HostFailure | None:
    try:
        language.host([], toolchain).close()
    except HostFailure as failure:
        return failure
    return None


def _not_run(emission: Emission, code: Code, reason: str) -> Report:
    emission.notes.append(f"the generated {code.language} was not run: {reason}")
    return _report("", reason, 0)


def _report(ran_with: str, not_run: str, tail_calls: int) -> Report:
    return {
        "ran": bool(ran_with),
        "ran_with": ran_with,
        "not_run": not_run,
        "tail_calls_compared": tail_calls,
    }
