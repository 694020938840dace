"""What surrounds a class in its file: the opening comment, the usings and the namespace."""

import re
from collections.abc import Iterable

from surgery.core.base.errors import SurgeryError
from surgery.emit.csharp.names import KEYWORDS
from surgery.emit.shared.printing import indent

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# The generated code writes names that start with these.
ROOT_NAMESPACES = ("System", "UnityEngine")


def check_namespace(namespace: str) -> None:
    for part in namespace.split("."):
        if not IDENTIFIER.fullmatch(part) or part in (*KEYWORDS, *ROOT_NAMESPACES):
            raise SurgeryError(
                f'"{part}" cannot be part of the namespace of the generated C#',
                "write C# identifiers with dots between them, as in csharp:namespace=Game.Models",
            )


def in_namespace(name: str, namespace: str | None) -> str:
    return f"{namespace}.{name}" if namespace else name


def source_file(
    comment: Iterable[str], usings: Iterable[str], code: str, namespace: str | None
) -> str:
    """Inside a namespace, the usings go before a project's own global `Model` or `Worker`."""
    opening = "\n".join(f"// {line}".rstrip() for line in comment)
    root = "global::" if namespace else ""  # a project may have a Game.Unity
    lines = [f"using {root if name.startswith('Unity.') else ''}{name};" for name in usings]
    body = "\n".join([*lines, "", code])
    if namespace:
        body = "\n".join([f"namespace {namespace}", "{", *indent([body]), "}"])
    return f"{opening}\n\n{body}"
