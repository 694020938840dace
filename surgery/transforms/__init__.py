"""Recipe steps, one to a file. Importing a module registers its step."""
