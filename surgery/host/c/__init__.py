"""Host code in C."""
