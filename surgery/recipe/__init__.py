"""Recipes: YAML files that list steps."""

from surgery.recipe.builtins import builtin_recipes
from surgery.recipe.model import Recipe
from surgery.recipe.reader import load_recipe, read_steps, recipe_of
from surgery.recipe.writer import plain_step

__all__ = ["Recipe", "builtin_recipes", "load_recipe", "plain_step", "read_steps", "recipe_of"]
