"""Lets a real importer, run by a command, say what it refuses or gets wrong.

Nothing here knows any importer. `builtin` holds only the commands of those that targets select.
"""
