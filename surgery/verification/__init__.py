"""Compares written files with the untouched original, in onnxruntime.

`equivalence` gives the verdict. `cases` finds the inputs: the user's `samples`, ordinary values
from `sampling`, `edge_cases` that look for trouble, and `coverage` of each branch. `executor`
runs the files. `agreement` compares their answers, and tells a fault from rounding.
"""
