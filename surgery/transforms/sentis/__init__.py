"""Repairs for what Sentis refuses or gets wrong."""
