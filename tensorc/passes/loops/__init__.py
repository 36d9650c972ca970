"""Transformations of loops that suit either target."""
