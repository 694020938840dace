"""Turns findings into a recipe. `planner` is the way in, and `search` the loop."""
