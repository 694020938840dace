"""Policies for ML-Agents, and out of it."""
