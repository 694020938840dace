"""Everything that users' programs and recipes can name, as lines of `owner: fact`.

`python -m tests.golden.public_surface > tests/golden/surface/VERSION.txt` pins a release.
"""

import ast
import contextlib
import dataclasses
import enum
import inspect
import re
import tempfile
import types
import typing
from pathlib import Path

import typer

import surgery
import surgery.plugin
import surgery.testing
from surgery.checker import RULES, builtin_targets
from surgery.checker.target import KEYS
from surgery.cli import app, main
from surgery.core.config.document import read_document
from surgery.core.config.options import default_of, to_plain
from surgery.core.contract.emitters import _OPTIONS, EMITTERS
from surgery.core.contract.steps import TRANSFORMS
from surgery.recipe import builtin_recipes
from tests.support import SAMPLES

TESTING = ["errors", "findings", "ops", "parse", "run_fixed", "run_verified"]
TENSOR_MEMBERS = "name dtype shape rank producer consumers"
# What docs/python.md and docs/plugins.md list. Other members are private.
MEMBERS = {
    "Run": "succeeded verdict findings files model contents",
    "Verdict": "status reason first_bad_step notes outputs",
    "Diagnostic": "file rule severity node message fix importer_error help",
    "Program": "nodes inputs outputs find_input find_output find_tensor opset notes",
    "Node": "op name attrs inputs outputs",
    "Tensor": TENSOR_MEMBERS,
    "Constant": f"{TENSOR_MEMBERS} value nbytes",
    "Builder": "op constant cast concat reshape transpose squeeze unsqueeze reduce slice",
    "Change": "adapt carry schedule",
    "Target": "name description importer ops dtypes max_rank free_batch host_code rules accepts",
}
ONLY_HANDED_OUT = {"Run", "Verdict", "Diagnostic", "Program", "Node", "Tensor", "Target"}
# Fields of the C# classes' private helpers.
CSHARP_PRIVATE = re.compile(r"^    (?!public)[\w ]*(?:class|struct) .*?^    }", re.M | re.S)


def python_names():
    exported = {
        surgery: surgery.__all__,
        surgery.plugin: surgery.plugin.__all__,
        surgery.testing: TESTING,
    }
    for module, names in exported.items():
        for name in names:
            owner, thing = f"{module.__name__}.{name}", getattr(module, name)
            yield f"{owner}: exists"
            if callable(thing) and name not in ONLY_HANDED_OUT:
                yield from _parameters(owner, thing)
            for member in MEMBERS.get(name, "").split():
                yield from _member(owner, thing, member)


def _member(owner, thing, member):
    classes = typing.get_args(thing) or [thing]
    annotated = [getattr(base, "__annotations__", {}) for cls in classes for base in cls.__mro__]
    if hasattr(classes[0], member) or any(member in names for names in annotated):
        yield f"{owner}: has {member}"
    if inspect.isfunction(method := getattr(classes[0], member, None)):
        yield from _parameters(f"{owner}.{member}", method)


def _parameters(owner, function):
    parameters = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    for position, parameter in enumerate(parameters):
        name, kind = parameter.name, parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{owner}: takes {kind.description} arguments"
            continue
        yield f"{owner}: takes {name}"
        if kind is not parameter.KEYWORD_ONLY:
            yield f"{owner}: takes {name} at position {position}"
        if parameter.default is parameter.empty:
            yield f"{owner}: requires {name}"
        elif not callable(parameter.default):
            yield f"{owner}: {name} defaults to {parameter.default!r}"


def command_line():
    with contextlib.suppress(SystemExit), contextlib.redirect_stdout(None):
        main(["--version"])  # imports the commands
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        owner = f"command surgery {name}".strip()
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for parameter in command.params:
            is_argument = parameter in arguments
            label = f"argument {arguments.index(parameter)}" if is_argument else parameter.opts[0]
            for spelling in [label] if is_argument else parameter.opts:
                yield f"{owner}: takes {spelling}"
            if parameter.multiple or parameter.nargs == -1:
                yield f"{owner}: {label} repeats"
            if isinstance(parameter.default, enum.Enum):
                yield from (f"{owner}: {label} accepts {each}" for each in type(parameter.default))
            if parameter.required:
                yield f"{owner}: requires {label}"
            elif parameter.default is not None:
                yield f"{owner}: {label} defaults to {parameter.default}"


def named_things():
    for name, step in TRANSFORMS.all().items():
        if step.__module__.startswith("surgery."):
            yield from _options(f"step {name}", step)
    for name in EMITTERS.all():
        yield from _options(f"emitter {name}", _OPTIONS[name])
    for name, rule in RULES.all().items():
        yield f"rule {name}: exists"
        for setting, hint in rule.settings.items():
            yield from (f"rule {name}: {setting} accepts {form}" for form in _forms(hint))
        yield from (f"rule {name}: requires {setting}" for setting in rule.required_settings)
    yield from (f"target {name}: exists" for name in builtin_targets())
    yield from (f"target file: takes {key}" for key in KEYS)
    for name, path in builtin_recipes().items():
        yield f"recipe {name}: exists"
        fields = read_document(path).as_mapping()
        for key in ("params", "parts"):
            given = fields[key].as_mapping() if key in fields else ()
            yield from (f"recipe {name}: its {key} include {entry}" for entry in given)


def _options(owner, cls):
    yield f"{owner}: exists"
    hints = typing.get_type_hints(cls)
    for field in (field for field in dataclasses.fields(cls) if field.init):
        yield from (f"{owner}: {field.name} accepts {form}" for form in _forms(hints[field.name]))
        if default_of(field) is dataclasses.MISSING:
            yield f"{owner}: requires {field.name}"
        else:
            yield f"{owner}: {field.name} defaults to {to_plain(default_of(field))!r}"


def _forms(hint):
    """One for each alternative, so that a type may grow."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return [repr(choice) for choice in arguments]
    if origin in (types.UnionType, typing.Union):
        return [form for option in arguments for form in _forms(option)]
    if origin and issubclass(origin, typing.Mapping):
        return [f"{{name: {form}}}" for form in _forms(arguments[1])]
    if origin:
        return [f"[{form}]" for form in _forms(arguments[0])]
    if dataclasses.is_dataclass(hint):
        inner = typing.get_type_hints(hint).items()
        return [f"{{{name}: {form}}}" for name, option in inner for form in _forms(option)]
    return [hint.__name__]


def host_code():
    yield from _generated("streaming", "rover", ["python", "c", "csharp"])
    yield from _generated("detector", "detector", ["python", "c", "csharp:engine=barracuda"])


def firmware():
    lines = _generated("streaming", "rover", ["c", "tflite"])
    return (line for line in lines if "tfl" in line.partition(":")[0])


def _generated(recipe, model, emit):
    readers = {".py": _python_module, ".h": _c_header, ".cs": _csharp_class}
    with tempfile.TemporaryDirectory() as folder:
        run = surgery.apply(
            recipe, SAMPLES / f"{model}.onnx", Path(folder), emit=emit, verify=False
        )
        for path in run.files:
            yield f"generated {path.name}: exists"
            if read := readers.get(path.suffix):
                yield from (f"generated {path.name}: {fact}" for fact in read(path.read_text()))


def _python_module(text):
    for node in ast.parse(text).body:
        if isinstance(node, ast.ClassDef) and node.name == "Model":
            methods = (inner for inner in node.body if isinstance(inner, ast.FunctionDef))
            yield from (f"Model.{m.name}({ast.unparse(m.args)})" for m in methods)
        elif isinstance(node, ast.Assign):
            yield from {node.targets[0].id} & {"MODEL", "INPUTS", "OUTPUTS", "STATE"}


def _c_header(text):
    code = re.sub(r"//.*", "", text)
    yield from (f"macro {name}" for name in re.findall(r"#define (\w+) \S", code))
    code = " ".join(re.sub(r'#.*|extern "C" {|\n}\n', "", code).split())
    for kind, body, name in re.findall(r"typedef (enum|struct) {(.*?)} (\w+);", code):
        parts = [part.strip() for part in body.split("," if kind == "enum" else ";")]
        members = [] if name.endswith("workspace") else filter(None, parts)
        yield f"{kind} {name}"
        yield from (f"{name} member {index} is {member}" for index, member in enumerate(members))
    prototypes = re.findall(r"[\w *]+\([^()]*\);", code)
    yield from (prototype.strip().replace("( ", "(") for prototype in prototypes)


def _csharp_class(text):
    for line in re.findall(r"^ *(public .*)", CSHARP_PRIVATE.sub("", text), re.M):
        yield re.split(r" =>| = new| {|;", line)[0]


GROUPS = [python_names, command_line, named_things, host_code, firmware]

if __name__ == "__main__":
    for group in GROUPS:
        print(f"[{group.__name__}]", *sorted(set(group())), sep="\n")
