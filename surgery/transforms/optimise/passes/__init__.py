"""The parts of `simplify` and `fold_constants`."""
