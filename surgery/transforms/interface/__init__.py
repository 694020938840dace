"""Steps that change what the application feeds and reads."""
