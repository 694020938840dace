"""Code that drives a written model from the application."""
