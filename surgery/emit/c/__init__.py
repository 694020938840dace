"""Host code in C, which has no heap.

`bounds` follows the least and the most of each size and each small integer through a lowered tail,
and in the `workspace`, buffers that are never live together share their place.
"""
