"""The steps that a recipe can name, by family. Importing a module registers its steps.

The modules at the top of a family are its steps, and its subfolders hold what they share. A step
is a frozen dataclass: its fields are the options, and its docstring is the help. It checks first
and edits second, and leaves tidying to `Step.run`.
"""
