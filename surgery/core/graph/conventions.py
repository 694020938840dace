"""What exporters mean by certain names."""

import re
from collections.abc import Iterable

from surgery.core.graph.names import bare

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


def is_policy_constant(name: str) -> bool:
    return bare(name) in POLICY_CONSTANTS


def state_pairs_by_name(inputs: Iterable[str], outputs: Iterable[str]) -> dict[str, str]:
    """Inputs that are evidently fed from an output, such as `recurrent_in`, with that output."""
    by_bare_name = {bare(name): name for name in outputs}
    pairs = {}
    for name in inputs:
        stem = bare(name)
        if not re.search(r"recurrent|state|hidden|memory|cell|(^|_)[hc]\d*(_|$)", stem):
            continue
        twins = (re.sub(r"(^|_)in(?=_|$|put)", r"\1out", stem), f"{stem}_out", f"{stem}N")
        for twin in (*twins, f"next_{stem}", f"new_{stem}", re.sub(r"0$", "n", stem)):
            if twin != stem and twin in by_bare_name:
                pairs[name] = by_bare_name[twin]
                break
    return pairs
