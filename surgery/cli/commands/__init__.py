"""One module per command. Importing a module adds its command."""
