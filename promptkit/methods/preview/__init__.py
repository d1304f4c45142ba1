"""Showing the built-in tasks, and rows as a model will see them."""
