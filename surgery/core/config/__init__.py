"""Users' text files, and the dataclasses that they fill."""
