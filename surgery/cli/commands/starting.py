"""Commands for getting started: what there is, a first recipe, and the optional tools."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from surgery.cli import options
from surgery.cli.app import app
from surgery.core.base.errors import SurgeryError, listing, suggest


@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    words: Annotated[
        list[str], Argument(metavar="NAME-OR-ERROR-TEXT", help='"-" reads the text from a pipe.')
    ],
    as_json: options.Json = False,
) -> None:
    """Explain a rule, step, target or recipe, or an error from Unity or TFLite Micro."""
    from surgery.describe import explaining
    from surgery.report.terminal import say, show_json

    text = explaining.explain(sys.stdin.read() if words == ["-"] else " ".join(words))
    if as_json:
        show_json({"explanation": text})
    else:
        say(text)


@app.command("list")
def list_kind(
    kind: Annotated[str | None, Argument(help="Such as steps or recipes.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the steps, the built-in recipes and the like."""
    from surgery.describe.catalogue import KINDS
    from surgery.report.terminal import say, show_json, show_table

    kinds = [name for name in KINDS if kind in (None, name, name.removesuffix("s"))]
    if kind and not kinds:
        raise SurgeryError(f'"{kind}" cannot be listed', suggest(kind, KINDS, "kinds"))
    if as_json:
        show_json(KINDS[kinds[0]]() if kind else {name: KINDS[name]() for name in kinds})
        return
    for name in kinds:
        say((name, "bold"))
        show_table(KINDS[name]().items())


@app.command()
def init(
    model: Annotated[Path, Argument(help="The model to write a recipe for.")],
    out: Annotated[
        Path, Option("--out", "-o", metavar="FILE.yaml", help="Where to write; - prints.")
    ] = Path("recipe.yaml"),
    force: Annotated[
        bool, Option("--force", help="Replace an existing recipe, and keep a backup.")
    ] = False,
) -> None:
    """Write a commented starter recipe for a model."""
    from surgery.describe.starter import starter_recipe
    from surgery.pipeline.staging import write_text
    from surgery.report.results import show_backups
    from surgery.report.terminal import is_quiet, say

    text = starter_recipe(model)
    if out == Path("-"):
        say(text.rstrip())
        return
    if out.exists() and not force:
        raise SurgeryError("this file exists", "choose another with -o, or add --force", str(out))
    show_backups(write_text(out, text, suffixes=(".yaml", ".yml")))
    if not is_quiet():
        say(f"wrote {out}; see what it does with: surgery apply {out} {model} --dry-run")


@app.command()
def probe(
    judge: Annotated[str, options.JUDGE],
    out: Annotated[Path, Option("--out", "-o", metavar="TARGET.yaml", help="Where to write.")],
    judge_timeout: options.JudgeTimeout = None,
) -> None:
    """Learn what an importer runs from its judge, and write that as a target."""
    from surgery.judging.choosing import JudgeOptions
    from surgery.judging.probing.survey import take_survey
    from surgery.judging.probing.writing import target_text, working_ops
    from surgery.pipeline.staging import require_suffix, write_text
    from surgery.report.results import show_backups
    from surgery.report.terminal import is_quiet, progress, say

    suffixes = (".yaml", ".yml")
    require_suffix(out, suffixes)
    with progress() as update:
        chosen = JudgeOptions(judge, sys.maxsize, judge_timeout).judge(None, update)
        assert chosen
        survey = take_survey(chosen)
    show_backups(write_text(out, target_text(survey, chosen.name), suffixes=suffixes))
    if not is_quiet():
        works = f"{len(working_ops(survey))} of {len(survey.ops)} ops work"
        say(f"wrote {out}: {works} ({chosen.calls} calls); use it with --target {out}")


class SchemaKind(StrEnum):
    recipe = "recipe"
    target = "target"


@app.command()
def schema(
    kind: Annotated[SchemaKind, Argument(help="The kind of file.")] = SchemaKind.recipe,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE.json", help="Write it here.")
    ] = None,
) -> None:
    """Print a JSON Schema by which an editor completes and checks recipes or targets."""
    from surgery.describe.schema import recipe_schema, target_schema
    from surgery.pipeline.staging import write_text
    from surgery.report.results import show_backups

    described = recipe_schema() if kind is SchemaKind.recipe else target_schema()
    text = json.dumps(described, indent=2) + "\n"
    if out:
        show_backups(write_text(out, text, suffixes=(".json",)))
    else:
        print(text, end="")


class Tools(StrEnum):
    TFLITE = "tflite"


@app.command()
def setup(tools: Annotated[Tools, Argument(help="What to set up.")]) -> None:
    """Install the converter and the interpreters that `--emit tflite` needs."""
    from surgery.report.terminal import progress, say
    from surgery.tflite.installing import LOST_WITHOUT, set_up
    from surgery.tflite.tools import FOLDER

    with progress() as update:
        update(f"installing the {tools} tools")
        installation = set_up()
    if installation.installed:
        say(f"installed {listing(installation.installed)} in {FOLDER}")
    elif not installation.unavailable:
        say(f"the {tools} tools are already there")
    for module in installation.unavailable:
        lack = f"pip has no {module} for this system and this Python"
        say(("note: ", "cyan"), f"{lack}, so {LOST_WITHOUT[module]}")
    if not installation.can_emit:
        help = "use another machine, or --target no-runtime --emit c, which needs no tools"
        raise SurgeryError("--emit tflite cannot work here", help)
