"""Recipes: YAML files that list steps."""

from surgery.recipe.builtins import builtin_recipes
from surgery.recipe.reader import Recipe, load_recipe, read_steps, recipe_of
from surgery.recipe.writer import plain_step

__all__ = ["Recipe", "builtin_recipes", "load_recipe", "plain_step", "read_steps", "recipe_of"]
