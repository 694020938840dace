"""What exporters mean by certain names."""

import re
from collections.abc import Iterable
from typing import Literal

from onnx import ValueInfoProto

from surgery.core.graph.names import bare
from surgery.core.graph.nodes import Shape, Tensor

# ML-Agents reads these by name at load, even where no node does.
POLICY_CONSTANTS = frozenset(
    {
        "action_output_shape",
        "continuous_action_output_shape",
        "discrete_action_output_shape",
        "is_continuous_control",
        "memory_size",
        "version_number",
    }
)
BATCH_NAME = re.compile(r".*batch.*|n|b|bs", re.IGNORECASE)
TIME_NAME = re.compile(r".*(seq|time|frame|step|length|sample).*|t|l", re.IGNORECASE)
PAST_NAME = re.compile(r"past|cache", re.IGNORECASE)  # of a dimension
# Of an input. The first may be state if an output has its name, and the second nearly always is.
STATE_NAME = re.compile(
    r"recurrent|state|hidden|memory|cell|cache|past(?!_values)|(^|_)[hc]\d*(_|$)", re.IGNORECASE
)
KEPT_NAME = re.compile(r"recurrent|cache|past_key|(^|_)(state|hidden|memory|[hc]\d*)_in", re.I)
# What tells an input from its output, and nothing else about them.
EARLIER = re.compile(r"(?<![a-z])(past_key_values|past|prev(ious)?|old|in(put)?)(?![a-z])")
LATER = re.compile(r"(?<![a-z])(present(_key_values)?|next|new|updated|out(put)?)(?![a-z])")
CHANNEL_COUNTS = (1, 2, 3, 4)
# In the description of an input, which stays with it through every step and file.
WHITE_SENTENCE = re.compile(r" ?Pixels from 0 to (1|255)\.")


def image_layout(shape: Shape) -> Literal["NCHW", "NHWC"] | None:
    """None if the channels could come first as well as last, or neither."""
    _, first, _, last = shape
    if (first in CHANNEL_COUNTS) == (last in CHANNEL_COUNTS):
        return None
    return "NCHW" if first in CHANNEL_COUNTS else "NHWC"


def state_white(image: Tensor, white: int) -> None:
    info = ValueInfoProto()
    if image.declared:
        info.CopyFrom(image.declared)
    info.doc_string = f"{WHITE_SENTENCE.sub('', info.doc_string)} Pixels from 0 to {white}.".strip()
    image.declared = info


def stated_white(image: Tensor) -> int | None:
    found = WHITE_SENTENCE.search(image.declared.doc_string) if image.declared else None
    return int(found[1]) if found else None


def is_policy_constant(name: str) -> bool:
    return bare(name) in POLICY_CONSTANTS


def state_pairs_by_name(inputs: Iterable[str], outputs: Iterable[str]) -> dict[str, str]:
    """Inputs that are evidently fed from an output, such as `recurrent_in`, with that output."""
    by_bare_name = {bare(name): name for name in outputs}
    later = [name for name in by_bare_name if LATER.search(_words(name))]
    by_stem = {_stem(LATER, name): by_bare_name[name] for name in reversed(later)}
    pairs: dict[str, str] = {}
    for name in filter(STATE_NAME.search, inputs):
        spelt = bare(name)
        twins = [by_stem.get(_stem(EARLIER, spelt))]
        if not EARLIER.search(_words(spelt)) and _words(twins[0] or "").startswith("out"):
            twins = []  # as output_hidden_states, which is what a block makes of hidden_states
        twins += [
            by_bare_name.get(n) for n in (f"{spelt}N", re.sub(r"0$", "n", spelt)) if n != spelt
        ]
        if twin := next((twin for twin in twins if twin and twin not in pairs.values()), None):
            pairs[name] = twin
    return pairs


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _stem(markers: re.Pattern[str], name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[a-z]+|\d+", markers.sub("", _words(name))))
