"""Fewer bits for weights and arithmetic, and the exact rewrites that prepare for that."""
