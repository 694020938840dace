"""Steps as the plain values that a manifest holds, and as the text of a recipe file."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from surgery.core.base.text import one_line
from surgery.core.config.options import to_plain
from surgery.core.contract.steps import Step
from surgery.recipe.params import ESCAPED
from surgery.recipe.reader import VERSION

LINE_WIDTH = 100
VALUE_WIDTH = 80  # leaves room for an option's name
INDENT = "  "


@dataclass(frozen=True)
class Passage:
    comments: Sequence[str]
    steps: Sequence[Step] = ()
    commented_out: bool = False


def plain_step(step: Step) -> str | dict[str, Any]:
    options = to_plain(step.transform)
    return {step.name: options} if options else step.name


def recipe_text(heading: Sequence[str], fields: dict[str, Any], passages: Sequence[Passage]) -> str:
    """`fields` are the keys that go between `version` and `steps`."""
    lines = _comment(heading, "")
    lines += [f"{key}: {_flow(value)}" for key, value in {"version": VERSION, **fields}.items()]
    lines.append("steps:")
    for passage in passages:
        lines += ["", *_comment(passage.comments, INDENT)]
        prefix = f"{INDENT}# " if passage.commented_out else INDENT
        lines += [prefix + line for step in passage.steps for line in _step_lines(step)]
    return "\n".join(lines) + "\n"


def _comment(texts: Iterable[str], indent: str) -> list[str]:
    wrapper = textwrap.TextWrapper(
        LINE_WIDTH, f"{indent}# ", f"{indent}#   ", break_long_words=False, break_on_hyphens=False
    )
    return [line for text in texts for line in wrapper.wrap(one_line(text))]


def _step_lines(step: Step) -> list[str]:
    plain = plain_step(step)
    if isinstance(plain, str):
        return [f"- {plain}"]
    options = plain[step.name]
    whole = f"- {step.name}: {_flow(options)}"
    if len(INDENT + whole) <= LINE_WIDTH:
        return [whole]
    lines = [f"- {step.name}:"]
    for key, value in options.items():
        first, *rest = _flow(value, VALUE_WIDTH).splitlines()
        lines += [f"    {key}: {first}", *(f"    {line}" for line in rest)]
    return lines


def _flow(value: Any, width: float = float("inf")) -> str:
    """Only a value in brackets comes without an end-of-document marker."""
    text = yaml.dump([value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=width)
    return text.strip().removeprefix("[").removesuffix("]")


class _Dumper(yaml.SafeDumper):
    """Escapes `${`, and line breaks, which YAML's styles other than double quotes would keep."""

    def represent_text(self, text: str) -> yaml.Node:
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text.replace("${", ESCAPED), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)  # such as a StrEnum
