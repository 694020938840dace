"""From files, folders and patterns to models, each with an output of its own."""

import glob
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from surgery.core.base.errors import SurgeryError
from surgery.core.base.text import shared_start
from surgery.core.graph.names import Names
from surgery.readers.tensorflow.recognition import recognise as recognise_tensorflow


def find_models(arguments: Iterable[Path], out: Path | None = None) -> list[Path]:
    """In the order given, and once each. Earlier results in `out` are not picked up again."""
    models: dict[str, Path] = {}
    for argument in arguments:
        for path in _matches(argument, out):
            for model in _models_below(path, out) or [path]:
                models.setdefault(_identity(model), model)
    return list(models.values())


def place_results(
    models: Sequence[Path], out: Path, parts: Collection[str] = (), *, emitting: bool = False
) -> list[Path]:
    """`out` for each model, or a subfolder where its files could take another's names."""
    if len(models) > 1 and out.suffix.lower() == ".onnx":
        message = f"there are {len(models)} models, and -o names one file"
        raise SurgeryError(message, "give -o a folder", str(out))
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for model in models:
        namesakes[_result_name(model, parts, emitting)].append(model)
    places: dict[str, Path] = {}  # not by Path, which ignores case on Windows
    for group in (group for group in namesakes.values() if len(group) > 1):
        places |= dict(zip(map(str, group), _subfolders(group), strict=True))
    return [out / places.get(str(model), "") for model in models]


def _identity(model: Path) -> str:
    """As the disk spells it, since that decides whether case counts. A link is its own model."""
    if os.path.islink(model):  # noqa: PTH114 (Path's raises on a name that is too long)
        return str(model.parent.resolve() / model.name)
    return os.path.realpath(model)


def _matches(argument: Path, out: Path | None) -> list[Path]:
    """Patterns are expanded here, because Windows' shells do not."""
    if os.path.lexists(argument) or not re.search(r"[*?[]", str(argument)):
        return [argument]
    found = map(Path, sorted(glob.glob(str(argument), recursive=True)))  # noqa: PTH207
    root = Path(re.split(r"[*?[]", str(argument))[0] + "_").parent
    if matches := [path for path in found if not _is_earlier_result(path, root, out)]:
        return matches
    help = "check it, and the working folder"
    raise SurgeryError("this pattern matches no file", help, str(argument))


def _models_below(path: Path, out: Path | None) -> list[Path]:
    """Trainers save .nn files beside an ONNX export or a checkpoint, and those verify further."""
    if found := [m for m in _walk(path, ".onnx") if not _is_earlier_result(m, path, out)]:
        return found
    policies = list(_walk(path, ".nn"))
    return policies if policies and not recognise_tensorflow(path) else []


def _walk(path: Path, suffix: str) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(suffix) and not name.startswith("."):
                yield Path(folder, name)


def _is_earlier_result(path: Path, root: Path, out: Path | None) -> bool:
    """A tail beside its model counts too: it is the host's, and no model in its own right."""
    whole = path.with_name(path.name.replace(".tail.onnx", ".onnx")) if path.name else path
    if whole != path and whole.exists():
        return True
    if out is None or root.resolve().is_relative_to(out.resolve()):
        return False
    return path.resolve().is_relative_to(out.resolve())


def _result_name(model: Path, parts: Collection[str], emitting: bool) -> str:
    """Windows and macOS ignore case, and generated code is named with letters and digits alone."""
    name = _folded(model.stem)
    for suffix in ("tail", *parts):
        name = name.removesuffix(f".{suffix.casefold()}")
    return re.sub("[^a-z0-9]", "", name) if emitting else name


def _folded(name: str) -> str:
    """macOS also ignores whether an accent is a character of its own."""
    return unicodedata.normalize("NFC", name).casefold()


def _subfolders(models: Sequence[Path]) -> Iterator[Path]:
    """Each model's folder, less the start that they share."""
    folders = [Path(os.path.abspath(model)).parent.parts[1:] for model in models]  # noqa: PTH100
    shared = len(shared_start(folders))
    folded = [_folded("/".join(folder)) for folder in folders]
    taken = Names()
    for model, folder, key in zip(models, folders, folded, strict=True):
        shares_its_folder = folded.count(key) > 1
        own = taken.fresh(re.sub(r"\W", "_", _folded(model.name))) if shares_its_folder else ""
        yield Path(*folder[shared:], own)
