"""The recipes that ship with the package."""

from pathlib import Path

IN_WHEEL, IN_CHECKOUT = Path(__file__).parent / "builtin", Path(__file__).parents[2] / "recipes"


def builtin_recipes() -> dict[str, Path]:
    folder = IN_WHEEL if IN_WHEEL.is_dir() else IN_CHECKOUT
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}
