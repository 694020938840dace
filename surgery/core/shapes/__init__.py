"""Shape inference: one pass in topological order, which trusts only the inputs' shapes.

It carries small values with it, partly known ones included, so it sees through Shape, Gather,
Concat and Reshape while the batch stays free. `fold_constants` is the same pass, replacing nodes.
"""
