"""The end of a model moves to the host, to run as generated code."""
