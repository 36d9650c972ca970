"""Python and NumPy to IR."""
