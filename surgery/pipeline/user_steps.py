"""What only the user can tell `fix`, as the steps that open its recipe."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from surgery.checker import Target, load_target
from surgery.checker.target import NO_TARGET, is_built_in
from surgery.core.base.errors import SurgeryError
from surgery.core.config.document import Item, parse_document, plain_document
from surgery.core.config.options import read_dataclass
from surgery.core.contract.steps import Transform
from surgery.judging.choosing import OPENCV_VERSIONS
from surgery.transforms.interface.fix_shapes import FixShapes
from surgery.transforms.interface.pin_inputs import PinInputs
from surgery.transforms.interface.read_tensorflow import ReadTensorflow
from surgery.transforms.interface.select_outputs import KeepOutputs
from surgery.transforms.policy.wrap_policy import WrapPolicy
from surgery.transforms.quantise.quantise import Quantise

WRAP_RULE = "not-a-policy"


def chosen_steps(
    keep: Sequence[str], shapes: Mapping[str, Any], dims: Mapping[str, Any], pins: Mapping[str, Any]
) -> list[Transform]:
    """Values are Python's own, or text as it is typed on the command line."""
    steps: list[Transform] = []
    if shapes or dims:
        sizes = {"shapes": _values(shapes, "--shape"), "dims": _values(dims, "--dim")}
        steps.append(read_dataclass(FixShapes, Item(sizes, "--shape" if shapes else "--dim")))
    if pins:
        steps.append(read_dataclass(PinInputs, Item({"values": _values(pins, "--pin")}, "--pin")))
    if keep:
        steps.append(KeepOutputs(tuple(keep)))
    return steps


def target_or_none(target: str | os.PathLike[str] | None, judge: object) -> Target:
    if target is None and judge is None:
        help = "name a target with --target (`surgery list targets`), or a command with --judge"
        raise SurgeryError("there is no importer to go by", help)
    loaded = NO_TARGET if target is None else load_target(os.fspath(target))
    if judge in list(OPENCV_VERSIONS) and is_built_in(loaded.name) and loaded.judge != judge:
        message = f'the judge "{judge}" is another importer than {loaded.name}'
        raise SurgeryError(message, "leave out --target or --judge, or run once with each")
    return loaded


def with_wrap_options(target: Target, wrap: Mapping[str, Any] | None) -> Target:
    """The planner runs `wrap_policy` itself, as sizes are first settled under the old names."""
    if not wrap:
        return target
    if WRAP_RULE not in target.rules:
        message = f"--wrap is for ML-Agents, and the target is {target.name}"
        raise SurgeryError(message, "leave it out, or use a target such as ml-agents-3")
    options = {}
    for name, value in wrap.items():
        where = f"--wrap {name}"
        is_bare_text = isinstance(value, str) and not value.startswith(("[", "{"))
        if not is_bare_text:
            read = parse_document if isinstance(value, str) else plain_document
            options[name] = read(value, where)
        elif "," in value or name in ("observations", "branches"):
            options[name] = Item([Item(part.strip(), where) for part in value.split(",")], where)
        else:
            options[name] = Item(value, where)
    step = read_dataclass(WrapPolicy, Item(options, "--wrap"))
    settings = {**target.rules[WRAP_RULE], "wrap": step}
    return replace(target, rules={**target.rules, WRAP_RULE: settings})


def quantising_step(form: str | None) -> Quantise | None:
    return read_dataclass(Quantise, plain_document({"to": form}, "--quantise")) if form else None


def reading_steps(tensorflow: Mapping[str, Any] | None) -> list[Transform]:
    """The step for the options of `read_tensorflow`, if any is given."""
    given = {name: value for name, value in (tensorflow or {}).items() if value}
    return [read_dataclass(ReadTensorflow, plain_document(given, "tensorflow"))] if given else []


def _values(given: Mapping[str, Any], option: str) -> Item:
    return Item({name: _value(v, f"{option} {name}") for name, v in given.items()}, option)


def _value(value: Any, where: str) -> Item:
    if not isinstance(value, str):
        return plain_document(value.tolist() if hasattr(value, "tolist") else value, where)
    if value.startswith("["):
        return parse_document(value, where)
    value = re.sub(r"(?<=\d)x(?=\d)", ",", value)  # 1x3x416x416
    parts = [Item(part.strip(), where) for part in value.split(",") if part.strip()]
    return parts[0] if len(parts) == 1 else Item(parts, where)
