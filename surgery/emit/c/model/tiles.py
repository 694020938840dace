"""The innermost loop of a product: a few channels at a few places, summed in registers."""

from dataclasses import dataclass

from surgery.emit.c.model.writing import Writer, linear, loop
from surgery.emit.shared.printing import indent

# A Cortex-M4F has 32 float registers, and needs some for the operands.
MOST_SUMS = 24
WIDTH, WIDTH_AT_ONE_PLACE, WIDEST_WHOLE = 8, 16, 12
MOST_PLACES = 6
LIMITS = ("top", "bottom"), ("left", "right")


def tile_shape(channels: int, places: int) -> tuple[int, int]:
    """How many channels and how many places a tile takes, given how many a row has."""
    if places < 2:
        return min(channels, WIDTH_AT_ONE_PLACE), 1
    width = channels if channels <= WIDEST_WHOLE else WIDTH

    def loads(count: int) -> int:
        """For a whole row. The places that are left over are taken one by one."""
        return places // count * (width + count) + places % count * (width + 1)

    return width, min(range(2, min(MOST_SUMS // width, MOST_PLACES, places) + 1), key=loads)


@dataclass(frozen=True)
class Tile:
    width: int
    places: int
    taps: tuple[int, int, int]  # down, across, and the inputs of each
    x_strides: tuple[int, ...]  # along those
    apart: int  # from the input of one place to that of the next
    weight_strides: tuple[int, ...]  # along the same, and then from channel to channel
    clips: tuple[bool, bool]  # whether the caller gives the taps to take, down and across
    is_int8: bool = False

    @property
    def limits(self) -> list[str]:
        return [
            name for pair, clips in zip(LIMITS, self.clips, strict=True) if clips for name in pair
        ]

    def define(self, writer: Writer) -> str:
        """The name of its function, which writes the sums place by place."""
        parameters = [
            "float *sums",
            "const float *x",
            f"const {self._weight_type} *weights",
            *(f"int32_t {limit}" for limit in self.limits),
        ]
        places = range(self.places)
        stores = (f"sums[{linear([('c', 1)], p * self.width)}] = s{p}[c];" for p in places)
        body = [
            f"float {', '.join(f's{place}[{self.width}]' for place in places)};",
            *self._each_channel([" = ".join([*(f"s{place}[c]" for place in places), "0;"])]),
            *self._loops(),
            *self._each_channel(list(stores)),
        ]
        down, across, depth = self.taps
        window = f" in each of {down} x {across} taps" if down * across > 1 else ""
        comment = f"Channels: {self.width}. Places: {self.places}. Inputs: {depth}{window}."
        words = ["sum", f"{self.width}x{self.places}"]
        return writer.tile(words, comment, ", ".join(parameters), body)

    @property
    def _weight_type(self) -> str:
        return "int8_t" if self.is_int8 else "float"

    def _loops(self) -> list[str]:
        ranges = [
            pair if clips else (0, taps)
            for pair, clips, taps in zip(LIMITS, self.clips, self.taps, strict=False)
        ]
        ranges.append((0, self.taps[2]))
        index = [
            name if limits != (0, 1) else "0" for name, limits in zip("ijk", ranges, strict=True)
        ]
        from_first = [
            f"{name} - {start}" if start else name
            for name, (start, _) in zip(index, ranges, strict=True)
        ]
        x = linear([("x", 1), (linear(zip(from_first, self.x_strides, strict=True)), 1)])
        weights = linear([("weights", 1), *zip(index, self.weight_strides, strict=False)])
        places, weight = range(self.places), f"w[{linear([('c', self.weight_strides[3])])}]"
        body = [
            f"const float *in = {x};",
            f"const {self._weight_type} *w = {weights};",
            f"const float {', '.join(f'x{place} = in[{place * self.apart}]' for place in places)};",
            *self._each_channel([f"s{place}[c] += x{place} * {weight};" for place in places]),
        ]
        for name, (start, end) in reversed(list(zip(index, ranges, strict=True))):
            body = body if name == "0" else loop(name, end, body, start)
        return body if set(index) != {"0"} else ["{", *indent(body), "}"]

    def _each_channel(self, lines: list[str]) -> list[str]:
        opening = f"EACH_CHANNEL({self.width})"
        return [f"{opening} {{", *indent(lines), "}"] if lines[1:] else [f"{opening} {lines[0]}"]
