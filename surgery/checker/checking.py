"""Runs a target's rules."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from surgery.checker.advice import Advice
from surgery.checker.findings import Diagnostic, Finding, Fix
from surgery.checker.rule import ANALYSES, RULES, Rule, saved_model
from surgery.checker.target import SETTINGS_OF_EVERY_RULE, Target
from surgery.core.analysis.soundness import malformation
from surgery.core.base.errors import BrokenGraph
from surgery.core.base.plugins import blaming_plugins
from surgery.core.contract.steps import Transform
from surgery.core.graph import Node
from surgery.core.graph.protos import find_schema
from surgery.core.program import Program
from surgery.readers.source import Source
from surgery.rewrite import Declined
from surgery.tflite.examination import Attempt

SEVERITIES = ("error", "warning", "note")


def check_file(
    path: Path, target: Target, opening: Sequence[Transform] = (), made_as: Program | None = None
) -> list[Diagnostic]:
    """`opening` steps are not run, but may say how to read a TensorFlow model.

    `made_as` is the program that was written, whose state and ranges the file itself cannot say.
    """
    try:
        program = Source.open(path, opening).load()
        if made_as:
            program.state, program.ranges = list(made_as.state), dict(made_as.ranges)
        findings = check(program, target)
    except BrokenGraph as error:
        findings = [Diagnostic("broken-graph", "error", None, error.message, help=error.help)]
    return [replace(found, file=str(path)) for found in findings]


def check(program: Program, target: Target) -> list[Diagnostic]:
    """Every problem with the model, errors first. Its tail is the host's, and is not judged."""
    rules = [rule for rule in RULES.all().values() if target.runs(rule) and not rule.reads_tflite]
    if malformed_nodes(program):  # a target's rules count on the operands that each op demands
        rules = [rule for rule in rules if rule.always]
    # Exported once here, and not by each rule that reads the file's spelling.
    as_saved, program.as_saved = program.as_saved, saved_model(program)
    found: list[Diagnostic] = []
    analyses = ANALYSES.set({})
    try:
        for rule in rules:
            with blaming_plugins(rule.function):
                found += _run(rule, program, target)
    finally:
        program.as_saved = as_saved
        ANALYSES.reset(analyses)
    advice = Advice(program, target)
    found = [replace(each, help=advice.useful_part(each.help, each.node)) for each in found]
    return sorted(found, key=lambda diagnostic: SEVERITIES.index(diagnostic.severity))


def check_tflite(attempt: Attempt, target: Target) -> list[Diagnostic]:
    """Every problem with a `.tflite` as it is."""
    rules = (rule for rule in RULES.all().values() if target.runs(rule) and rule.reads_tflite)
    return [found for rule in rules for found in _run(rule, attempt, target)]


def malformed_nodes(program: Program) -> dict[Node, str]:
    """An op that is newer than the model's opset is left to the target, as importers allow it."""
    standard = (node for node in program.nodes() if find_schema(node.op, "", program.opset))
    return {node: fault for node in standard if (fault := malformation(node, program))}


def _run(rule: Rule, model: Program | Attempt, target: Target) -> Iterator[Diagnostic]:
    settings = target.rules.get(rule.name, {})
    own = {key: value for key, value in settings.items() if key not in SETTINGS_OF_EVERY_RULE}
    for finding in _findings(rule, model, target, own):
        name, label = _subject(finding)
        op = finding.subject.op if isinstance(finding.subject, Node) else ""
        usual_error = settings.get("importer_error", "").replace("{op}", op)
        fix = finding.fix
        yield Diagnostic(
            rule.name,
            finding.severity or settings.get("severity", rule.severity),
            name,
            f"{label} {finding.message}".lstrip(),
            fix if fix is None or isinstance(fix, Fix) else Fix(fix),
            finding.importer_error or usual_error.replace("{name}", name or ""),
            finding.help,
        )


def _findings(
    rule: Rule, model: Program | Attempt, target: Target, settings: dict[str, Any]
) -> Iterator[Finding]:
    try:
        yield from rule.function(model, target, **settings)
    except Declined as reason:  # the rule asked for a size or a value that the graph leaves open
        message = f"this rule cannot be decided: {reason.message}"
        yield Finding(None, message, severity="warning", help=reason.help)


def _subject(finding: Finding) -> tuple[str | None, str]:
    subject = finding.subject
    if subject is None:
        return None, ""
    if isinstance(subject, Node):
        return subject.name, str(subject)
    name = subject if isinstance(subject, str) else subject.name
    return name, f'"{name}"'
