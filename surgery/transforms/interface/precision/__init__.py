"""What `set_precision` has to know of a model."""
