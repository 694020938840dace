"""JSON: nested lists, an object of them by input name, or several such objects."""

import json
import re
from typing import Any

import numpy as np

from surgery.core.base.errors import SurgeryError
from surgery.core.graph import Array
from surgery.verification.samples.examples import UNNAMED, Record

HOW_TO_WRITE = 'write nested lists of numbers, or {"input name": [[1, 2, 3]]}'
TOO_DEEP = re.compile(r"System\.\w+\[\].*")


def read_json(text: str) -> list[Record]:
    documents = _documents(text)
    if len(documents) == 1 and _is_list_of_objects(documents[0]):
        documents = documents[0]
    objects = (each if isinstance(each, dict) else {UNNAMED: each} for each in documents)
    return [{name: _as_array(name, value) for name, value in each.items()} for each in objects]


def _documents(text: str) -> list[Any]:
    """One after another, as JSON Lines has them."""
    decoder, documents, end = json.JSONDecoder(object_pairs_hook=_as_object), [], 0
    try:
        while (start := json.decoder.WHITESPACE.match(text, end).end()) < len(text):  # type: ignore[attr-defined]
            document, end = decoder.raw_decode(text, start)
            documents.append(document)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise SurgeryError(
            f"this is not valid JSON at {place}: {error.msg}", HOW_TO_WRITE
        ) from None
    except (RecursionError, ValueError):
        raise SurgeryError("it is nested too deeply, or a number too long", HOW_TO_WRITE) from None
    return documents


def _as_object(pairs: list[tuple[str, Any]]) -> Any:
    """Windows PowerShell wraps some lists, as {"value": [1, 2], "Count": 2}."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise SurgeryError(f'"{key}" is given twice in one object', "remove one of them")
        found[key] = value
    inner = found.get("value")
    is_wrapped = isinstance(inner, list) and found == {"value": inner, "Count": len(inner)}
    return inner if is_wrapped else found


def _is_list_of_objects(document: Any) -> bool:
    return isinstance(document, list) and bool(document) and isinstance(document[0], dict)


def _as_array(name: str, value: Any) -> Array:
    """null is a missing value."""
    subject = f'"{name}"' if name else "it"
    try:
        array = np.array(value)
        if array.dtype == object:
            return array.astype(np.float64)
    except (OverflowError, TypeError, ValueError):
        message = f"{subject} has rows of different lengths, or holds something other than numbers"
        raise SurgeryError(message, HOW_TO_WRITE) from None
    if array.dtype.kind == "U" and array.size and TOO_DEEP.fullmatch(array.flat[0]):
        message = f"{subject} has lists that PowerShell wrote as text"
        raise SurgeryError(message, "save it with ConvertTo-Json -Depth 10")
    return array
