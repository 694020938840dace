"""The stages of `simplify`."""
