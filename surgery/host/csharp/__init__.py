"""Host code in C#."""
