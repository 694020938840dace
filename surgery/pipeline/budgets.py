"""Says what a result takes on a microcontroller, and holds it to `--flash` and `--ram`."""

from collections.abc import Iterator, Mapping, Sequence

from surgery.checker import Diagnostic, Target
from surgery.core.base.errors import SurgeryError
from surgery.core.contract.footprint import UNITS, Budget, Footprint

OVER_BUDGET, UNCHECKED_BUDGET = "over-budget", "unchecked-budget"
LAYERS_NAMED = 3
SAVED_BY_INT8 = 0.73  # of a float tensor's bytes, with a scale for each channel
MEMORIES = {"flash": "flash", "ram": "RAM"}


def measuring_emitter(target: Target | None, budget: Budget) -> list[str]:
    """A budget needs the files that go on the device, whether or not `--emit` asks for them."""
    if not any(budget):
        return []
    if target and target.tflite_interpreter == "micro":
        return ["tflite"]
    if target and target.runs_without_an_engine:
        return ["c"]
    message = "a budget of flash or RAM is for a microcontroller"
    raise SurgeryError(message, "leave it out, or use the target no-runtime or tflite-micro")


def describe(footprint: Footprint, budget: Budget) -> Iterator[str]:
    for key, memory in MEMORIES.items():
        parts, limit = getattr(footprint, key), getattr(budget, key)
        if not parts:
            continue
        total = sum(parts.values())
        share = f", {total / limit:.0%} of the budget" if limit else ""
        yield f"{total:,} bytes of {memory}{share} ({_by_part(parts)})"


def over_budget(
    footprints: Sequence[Footprint], budget: Budget, target: Target | None
) -> Iterator[Diagnostic]:
    if any(budget) and not footprints:
        message = "the budget cannot be checked, as no code for the device was written"
        yield Diagnostic(UNCHECKED_BUDGET, "error", None, message)
    for footprint in footprints:
        if budget.ram and not footprint.ram:
            message = f"the budget of RAM cannot be checked, as {footprint.file} has no known arena"
            help = "leave it out, or run this on Linux, where TFLite Micro measures the arena"
            yield Diagnostic(UNCHECKED_BUDGET, "error", None, message, help=help)
        for key, memory in MEMORIES.items():
            total, limit = sum(getattr(footprint, key).values()), getattr(budget, key)
            if limit and total > limit:
                message = (
                    f"{footprint.file} needs {total:,} bytes of {memory}, and the budget is "
                    f"{limit:,}{_largest_layers(footprint, key)}"
                )
                help = "; ".join(_ways_to_fit(footprint, key, limit, target))
                yield Diagnostic(OVER_BUDGET, "error", None, message, help=help)


def _by_part(parts: Mapping[str, int]) -> str:
    return ", ".join(f"{part} {size:,}" for part, size in parts.items() if size)


def _largest_layers(footprint: Footprint, key: str) -> str:
    sizes = {layer.name: getattr(layer, key) for layer in footprint.layers}
    largest = sorted(filter(sizes.get, sizes), key=lambda name: -sizes[name])[:LAYERS_NAMED]
    named = ", ".join(f"{name} ({sizes[name]:,})" for name in largest)
    return named and f"; the largest layers are {named}"


def _ways_to_fit(
    footprint: Footprint, key: str, limit: int, target: Target | None
) -> Iterator[str]:
    total = sum(getattr(footprint, key).values())
    has_interpreter = bool(target and target.tflite_interpreter)
    floats = footprint.float_weights if key == "flash" else footprint.float_tensors
    smaller = total - int(floats * SAVED_BY_INT8)
    if floats:
        option = "--quantise int8 --inputs SAMPLE.npz" if has_interpreter else "--quantise weights"
        outcome = "which fits" if smaller <= limit else "which is still too much"
        yield f"{option} would need about {_in_k(smaller)}, {outcome}"
    if smaller > limit:
        if has_interpreter and key == "flash":
            yield "--target no-runtime needs no interpreter's code"
        if key == "ram":
            yield "a smaller input needs less, as does --stream if the input is a sequence"
    yield f"as it is, it fits --{key} {_in_k(total)}"


def _in_k(count: int) -> str:
    return f"{-(-count // UNITS['K'])}K"
