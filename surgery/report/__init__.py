"""Renderings of plain result values."""
