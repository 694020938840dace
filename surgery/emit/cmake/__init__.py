"""A CMake library of the generated C."""
