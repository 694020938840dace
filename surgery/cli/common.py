"""Options that every command takes, without naming them in its own signature."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from surgery.core.base.plugins import blaming_plugins, load_plugin


def _apply_config(context: Context, path: Path | None) -> None:
    from surgery.cli.config import defaults_for

    if not context.resilient_parsing and not context.params.get("no_config"):
        context.default_map = defaults_for(context, path)


def _common(
    plugin: Annotated[
        list[Path] | None, Option(metavar="FILE.py", help="Load your own steps, rules and targets.")
    ] = None,
    no_config: Annotated[
        bool, Option("--no-config", is_eager=True, help="Ignore configured defaults.")
    ] = False,
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE.toml", is_eager=True, callback=_apply_config, help="Read defaults here."
        ),
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only problems.")] = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Print every detail.")] = False,
) -> None:
    from surgery.core.base.isolation import LOGS_SHOWN
    from surgery.report.terminal import set_verbosity

    set_verbosity(quiet=quiet, verbose=verbose)
    LOGS_SHOWN.update(TensorFlow=verbose, onnxruntime=verbose)
    for path in plugin or ():
        load_plugin(path)


def with_common_options(command: Callable[..., None]) -> Callable[..., None]:
    common = inspect.signature(_common).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        _common(**{name: arguments.pop(name) for name in common})
        with blaming_plugins():
            command(**arguments)

    parameters = [*inspect.signature(command).parameters.values(), *common.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def command_first(arguments: list[str]) -> list[str]:
    """`surgery -q check ...` means `surgery check -q ...`."""
    index = 0
    while index < len(arguments) and arguments[index].startswith("-"):
        if arguments[index] in ("--help", "--version") or "completion" in arguments[index]:
            return arguments
        index += 2 if arguments[index] in ("--plugin", "--config") else 1
    return [*arguments[index : index + 1], *arguments[:index], *arguments[index + 1 :]]
