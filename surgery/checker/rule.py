"""What a rule is."""

import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

from onnx import ModelProto

from surgery.checker.findings import Finding, Severity
from surgery.core.base.registry import Registry
from surgery.core.program import Program

F = TypeVar("F", bound=Callable[..., Iterable[Finding]])
P = ParamSpec("P")
T = TypeVar("T")

ANALYSES: ContextVar[dict[object, Any]] = ContextVar("the analyses of the running check")


@dataclass(frozen=True)
class Rule:
    name: str
    function: Callable[..., Iterable[Finding]]
    severity: Severity
    errors: tuple[str, ...]
    always: bool
    reads_tflite: bool = False

    @property
    def help(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def settings(self) -> dict[str, Any]:
        """The type of each keyword-only parameter, which a target file may set."""
        hints = typing.get_type_hints(self.function)
        return {parameter.name: hints.get(parameter.name, Any) for parameter in self._keywords()}

    @property
    def required_settings(self) -> set[str]:
        return {p.name for p in self._keywords() if p.default is p.empty}

    def _keywords(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.function).parameters.values()
        return [p for p in parameters if p.kind is p.KEYWORD_ONLY]


RULES: Registry[Rule] = Registry("rule", "surgery.checker.rules")


def rule(
    name: str, *, severity: Severity = "error", errors: Sequence[str] = (), always: bool = False
) -> Callable[[F], F]:
    """Register `function(program, target)`, which yields findings and never edits the program.

    Its docstring is the help, and its keyword-only parameters are settings. `errors` are regular
    expressions for the importer's messages, by which `explain` finds the rule. With `always` it
    runs for every target.
    """

    def register(function: F) -> F:
        RULES.add(name, Rule(name, function, severity, tuple(errors), always), function)
        return function

    return register


def tflite_rule(name: str) -> Callable[[F], F]:
    """Register `function(attempt, target)`, which judges a finished `.tflite` and no graph."""

    def register(function: F) -> F:
        RULES.add(name, Rule(name, function, "error", (), False, reads_tflite=True), function)
        return function

    return register


def saved_model(program: Program) -> ModelProto:
    """The file that the importer would read, less the contents of its large tensors."""
    return program.as_saved or program.to_skeleton().model


def once_per_check(
    analyse: Callable[Concatenate[Program, P], T],
) -> Callable[Concatenate[Program, P], T]:
    """Share an analysis among the rules of one check, during which the program stays as it is."""

    def shared(program: Program, /, *args: P.args, **kwargs: P.kwargs) -> T:
        known = ANALYSES.get({})
        if (analyse, program) not in known:
            known[analyse, program] = analyse(program, *args, **kwargs)
        return known[analyse, program]

    return shared
