"""Judges that come with the package. Each is a script, and imports nothing of ours."""
