"""One module per subject, one folder per family of importers."""
