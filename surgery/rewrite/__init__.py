"""The toolkit with which steps build and replace nodes."""
