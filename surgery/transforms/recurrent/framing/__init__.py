"""Streams a model that looks back in time through convolutions, pools, shifts and running sums.

`time_axis` finds where time enters, `flow` follows it through the graph, and `framer` rebuilds each
node on the way for the few frames of one call, with the buffers of `history`.
"""
