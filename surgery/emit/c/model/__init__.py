"""A whole model in C, specialised on its sizes.

`planning` turns the lowered statements into `steps`. Where sizes are fixed, a slice or a transpose
is only another `View` of a buffer, and neighbouring calls fuse into one nest of loops. What is left
calls the kernels that tails use. `memory` lays the buffers out. `source` prints the files,
`functions` a layer, and `nests` its loops.
"""
