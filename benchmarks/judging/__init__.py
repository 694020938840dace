"""What `benchmarks.importers` needs to put `check` and `fix` before a real importer."""
