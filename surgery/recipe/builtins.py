"""The recipes that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds them here; a checkout keeps them at its top.
FOLDER = (
    _PACKAGE / "builtin" if (_PACKAGE / "builtin").is_dir() else _PACKAGE.parents[1] / "recipes"
)


def builtin_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}
