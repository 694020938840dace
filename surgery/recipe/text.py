"""Steps and their comments, as the text of a recipe file."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from surgery.core.base.text import one_line
from surgery.core.contract.steps import Step
from surgery.recipe.params import ESCAPED
from surgery.recipe.reader import VERSION
from surgery.recipe.writer import plain_step

WIDTH = 100


@dataclass(frozen=True)
class Passage:
    comments: Sequence[str]
    steps: Sequence[Step] = ()
    commented_out: bool = False


def recipe_text(heading: Sequence[str], fields: dict[str, Any], passages: Sequence[Passage]) -> str:
    """`fields` are the keys that go between `version` and `steps`."""
    lines = _comment(heading, "")
    lines += [f"{key}: {_flow(value)}" for key, value in {"version": VERSION, **fields}.items()]
    lines.append("steps:")
    for passage in passages:
        lines += ["", *_comment(passage.comments, "  ")]
        prefix = "  # " if passage.commented_out else "  "
        lines += [prefix + line for step in passage.steps for line in _step_lines(step)]
    return "\n".join(lines) + "\n"


def _comment(texts: Iterable[str], indent: str) -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, f"{indent}# ", f"{indent}#   ", break_long_words=False, break_on_hyphens=False
    )
    return [line for text in texts for line in wrapper.wrap(one_line(text))]


def _step_lines(step: Step) -> list[str]:
    plain = plain_step(step)
    if isinstance(plain, str):
        return [f"- {plain}"]
    options = plain[step.name]
    if len(whole := f"- {step.name}: {_flow(options)}") <= WIDTH - 2:
        return [whole]
    lines = [f"- {step.name}:"]
    for key, value in options.items():
        first, *rest = _flow(value, WIDTH - 20).splitlines()
        lines += [f"    {key}: {first}", *(f"    {line}" for line in rest)]
    return lines


def _flow(value: Any, width: float = float("inf")) -> str:
    """Only a value in brackets comes without an end-of-document marker."""
    text = yaml.safe_dump([_literal(value)], default_flow_style=True, sort_keys=False, width=width)
    return text.strip()[1:-1]


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {_literal(key): _literal(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_literal(entry) for entry in value]
    return _Text(value.replace("${", ESCAPED)) if isinstance(value, str) else value


class _Text(str):
    """Text whose line breaks are escaped. YAML's other styles would keep them."""


def _represent(dumper: yaml.SafeDumper, text: _Text) -> yaml.Node:
    style = None if text.isprintable() else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


yaml.SafeDumper.add_representer(_Text, _represent)
