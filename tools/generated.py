"""Writes a page of docs from the code, or with `--check` fails if that page is stale."""

import sys
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def publish_page(name: str, text: str) -> None:
    path = DOCS / name
    text = f"<!-- Generated from the code by `make docs`. -->\n{text.rstrip()}\n"
    if "--check" not in sys.argv:
        path.write_text(text, "utf-8", newline="\n")
    elif not path.exists() or path.read_text("utf-8") != text:
        sys.exit(f"docs/{name} is stale: run `make docs`")
