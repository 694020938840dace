"""Finds a tail and moves it."""
