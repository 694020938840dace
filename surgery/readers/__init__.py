"""Other model formats, each reached through its makers' own converter."""
