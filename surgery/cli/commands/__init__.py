"""The commands, by purpose. Importing a module adds its commands."""
