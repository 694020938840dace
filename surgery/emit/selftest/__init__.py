"""A test for the user's own device: a few inputs, the original's answers, and code to compare them.

`runs` chooses the inputs and what may be asked of each answer. `c` and `csharp` print them.
"""
