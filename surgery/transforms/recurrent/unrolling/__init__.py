"""The work of `unroll_recurrent`, in two passes.

`unroller` copies cells and loop bodies, picking and stacking plainly. `layout` cancels those pairs.
"""
