"""Runs of nodes that are more than their ops.

Each takes the maker and a float32 tensor of rank 2 to 5, and gives output names. Repeats in
`PATTERNS` make one likelier.
"""

from benchmarks.op_graphs.patterns import fused, masks, positions, sizes

PATTERNS = [*fused.PATTERNS, *masks.PATTERNS, *positions.PATTERNS, *sizes.PATTERNS]
