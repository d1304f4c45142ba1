"""Choosing the blank rows that are most worth labelling next."""
