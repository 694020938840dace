"""Host code in Python."""
