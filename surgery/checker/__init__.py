"""Predicts what an importer does with a model: targets, rules and their findings."""

from surgery.checker.checking import check, check_file
from surgery.checker.findings import Diagnostic, Finding, Fix, Phase
from surgery.checker.rule import RULES, rule, saved_model
from surgery.checker.target import Target, builtin_targets, load_target

__all__ = [
    "RULES",
    "Diagnostic",
    "Finding",
    "Fix",
    "Phase",
    "Target",
    "builtin_targets",
    "check",
    "check_file",
    "load_target",
    "rule",
    "saved_model",
]
