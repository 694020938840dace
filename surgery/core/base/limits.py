"""Sizes far above what real models need, past which a run is refused before it starts to hurt."""

DEEPEST_SUBGRAPH = 16
MOST_INLINED_NODES = 100_000
LARGEST_CONSTANT_BYTES = 2**30  # one that we make: folded, pinned or densified
MOST_MADE_UP_VALUES = 2**26  # in the inputs of one call
LARGEST_COMPUTED_BYTES = 2**33  # one tensor of a model that verification runs
