"""Which transformations the CPU applies, and how each loop then runs. Start at `recipe.py`."""
