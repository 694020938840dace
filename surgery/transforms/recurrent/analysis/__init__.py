"""Reads recurrent nodes, their state and their time axis. Nothing here edits."""
