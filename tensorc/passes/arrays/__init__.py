"""The passes on arrays as values."""
