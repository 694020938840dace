"""Errors that are the input's fault. Any other exception is a bug of ours."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MOST_NAMES_LISTED = 12


class SurgeryError(Exception):
    """Bad input or a refused step: what is wrong, what to do next, and where."""

    def __init__(self, message: str, help: str = "", where: str = "") -> None:
        super().__init__(message, help, where)
        self.message = message
        self.help = help
        self.where = where

    def at(self, *places: object) -> "SurgeryError":
        """Put outer context, such as a file position or a step's name, in front."""
        self.where = ": ".join(str(place) for place in (*places, self.where) if place)
        return self

    def __str__(self) -> str:
        headline = f"{self.where}: {self.message}" if self.where else self.message
        return f"{headline}\n  help: {self.help}" if self.help else headline


class BrokenGraph(SurgeryError):
    """A file parses, but its nodes form no graph. `check` reports that as a finding."""


class NativeError(SurgeryError):
    """A native library refused its input, crashed or hung."""


class RuntimeTooOld(NativeError):
    """This release of onnxruntime lacks what a model needs, which is no fault of the model."""


class NativeCrash(NativeError):
    """A native library died, which says nothing of whether its input was sound."""


class NativeHang(NativeCrash):
    """A native library gave no answer in time, so trying again would cost as much."""


@contextmanager
def located(*places: object) -> Iterator[None]:
    try:
        yield
    except SurgeryError as error:
        raise error.at(*places) from None


def listing(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    rest = len(texts) - MOST_NAMES_LISTED
    return ", ".join(texts[:MOST_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def suggest(name: str, known: Iterable[str], plural: str) -> str:
    """The help line for a name that matches nothing."""
    names = list(known)
    if not names:
        return f"there are no {plural}"
    nearest = get_close_matches(name, names, n=1)
    guess = f'did you mean "{nearest[0]}"? ' if nearest else ""
    return f"{guess}The {plural} are {listing(names)}"
