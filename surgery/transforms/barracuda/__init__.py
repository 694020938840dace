"""Rewrites that only Barracuda's importers need."""
