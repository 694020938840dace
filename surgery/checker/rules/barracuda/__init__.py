"""What Barracuda's importers refuse or get wrong. `model` follows a graph as they read it."""
