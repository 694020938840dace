"""Rules that any target can turn on."""
