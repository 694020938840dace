"""JSON Schemas for recipes and target files, by which an editor completes and checks them."""

import dataclasses
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from surgery.checker import RULES, builtin_targets, target
from surgery.core.config.options import LISTS
from surgery.core.contract.emitters import EMITTERS
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe.builtins import builtin_recipes
from surgery.recipe.manual import StepHelp
from surgery.recipe.reader import PART_NAME, VERSION

Schema: TypeAlias = dict[str, Any]

DIALECT = "http://json-schema.org/draft-07/schema#"  # the newest that every editor reads
PARAMETER: Schema = {"type": "string", "pattern": r"\$\{.*\}"}
# An editor takes the tensor names `44` and `on` for a number and a boolean.
SCALAR_SCHEMAS: dict[Any, Schema] = {
    str: {"type": ["string", "number", "boolean"]},
    int: {"type": "integer"},
    float: {"type": ["number", "string"], "pattern": r"^[-+]?[\d.]+([eE][-+]?\d+)?$"},
    bool: {"type": ["boolean", "string"], "pattern": "^(yes|no|on|off)$"},
    type(None): {"type": "null"},
}


def recipe_schema() -> Schema:
    steps = {"$ref": "#/definitions/steps"}
    with_options = {"type": "string", "pattern": f"^({'|'.join(EMITTERS.all())}):"}
    properties: dict[str, Schema] = {
        "$schema": {"type": "string"},
        "version": {"description": "The recipe format.", "const": VERSION},
        "description": {"description": "A line for `surgery list`.", "type": "string"},
        "target": {
            "description": "The result is checked against it.",
            **_name_or_path(builtin_targets()),
        },
        "params": {"description": "Defaults for ${name}.", "type": ["object", "null"]},
        "steps": steps,
        "parts": {
            "description": "One result each, going on from `steps`.",
            "type": ["object", "null"],
            "propertyNames": {"pattern": f"^{PART_NAME.pattern}$"},
            "additionalProperties": steps,
        },
        "ranges": {
            "description": "The lowest and the highest value of each input.",
            "type": ["object", "null"],
            "additionalProperties": {"type": ["array", "string"]},
        },
        "emit": {
            "description": "Further files to write.",
            **_one_or_many({"anyOf": [_choice(EMITTERS.all()), with_options]}),
        },
    }
    definitions = {"steps": _one_or_many({"$ref": "#/definitions/step"}), "step": _step()}
    return _document("recipe", properties, definitions)


def target_schema() -> Schema:
    rules = {}
    for name, rule in RULES.all().items():
        hints = rule.settings | target.SETTINGS_OF_EVERY_RULE
        settings = _closed_mapping({key: _value_schema(hint) for key, hint in hints.items()})
        rules[name] = {"description": rule.help, "anyOf": [settings, _value_schema(bool | None)]}
    hints = target.PLAIN_KEYS | dict.fromkeys(("add_ops", "remove_ops"), frozenset[str])
    properties = {
        "version": {"description": "The target format.", "const": target.VERSION},
        "extends": {"description": "The target to start from.", **_name_or_path(builtin_targets())},
        **{key: _value_schema(hint) for key, hint in hints.items()},
        "rules": _one_or_many({"$ref": "#/definitions/rule"}),
    }
    definitions = {"rule": {"anyOf": [{"enum": list(rules)}, _closed_mapping(rules)]}}
    return _document("target", properties, definitions)


def _document(kind: str, properties: Mapping[str, Schema], definitions: Schema) -> Schema:
    heading = {"$schema": DIALECT, "title": f"onnx-surgery {kind}"}
    return {**heading, **_closed_mapping(properties), "definitions": definitions}


def _value_schema(hint: Any) -> Schema:
    """What `read_value` accepts for this annotation."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return {"anyOf": [_value_schema(option) for option in arguments]}
    if origin in LISTS:
        return _one_or_many(_value_schema(arguments[0]))
    if origin in (dict, Mapping):
        entry = _value_schema(arguments[1])
        return {"anyOf": [{"type": ["object", "null"], "additionalProperties": entry}, PARAMETER]}
    if origin is Literal:
        return _choice(arguments)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _options(StepHelp.of(hint))
    return {"anyOf": [SCALAR_SCHEMAS[hint], PARAMETER]} if hint in SCALAR_SCHEMAS else {}


def _closed_mapping(properties: Mapping[str, Schema]) -> Schema:
    """Keys with `-` for `_` are accepted, and not offered."""
    dashed = {f"^{key.replace('_', '-')}$": v for key, v in properties.items() if "_" in key}
    return {
        "type": "object",
        "properties": dict(properties),
        **({"patternProperties": dashed} if dashed else {}),
        "additionalProperties": False,
    }


def _one_or_many(entry: Schema) -> Schema:
    return {"anyOf": [{"type": ["array", "null"], "items": entry}, entry]}


def _name_or_path(names: Iterable[str]) -> Schema:
    return {"anyOf": [{"enum": list(names)}, {"type": "string", "pattern": r"[./\\$]"}]}


def _choice(choices: Iterable[Any]) -> Schema:
    return {"anyOf": [{"enum": list(choices)}, PARAMETER]}


def _step() -> Schema:
    helps = {name: StepHelp.of(step) for name, step in TRANSFORMS.all().items()}
    bare = [name for name, help in helps.items() if not any(o.required for o in help.options)]
    dashed = "|".join(name.replace("_", "-") for name in bare)
    recipe = _name_or_path(builtin_recipes())
    with_params = _closed_mapping({"recipe": recipe, "params": {"type": "object"}})
    include = {
        "description": "Run another recipe's steps here: a built-in one, or a file.",
        "anyOf": [recipe, with_params | {"required": ["recipe"]}],
    }
    named = {"include": include} | {name: _options(help) for name, help in helps.items()}
    with_options = _closed_mapping(named) | {"minProperties": 1, "maxProperties": 1}
    return {"anyOf": [{"enum": bare}, {"type": "string", "pattern": f"^({dashed})$"}, with_options]}


def _options(help: StepHelp) -> Schema:
    properties = {
        option.name: {"description": option.text, **_value_schema(option.hint)}
        | ({} if option.default is None else {"default": option.default})
        for option in help.options
    }
    schema = {"description": help.text, **_closed_mapping(properties)}
    spellings = [sorted({o.name, o.name.replace("_", "-")}) for o in help.options if o.required]
    if not spellings:
        return schema | {"type": ["object", "null"]}
    return schema | {"allOf": [{"anyOf": [{"required": [s]} for s in any_]} for any_ in spellings]}
