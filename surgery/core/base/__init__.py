"""Errors, limits, registries and child processes. Nothing here knows of graphs."""
