"""Choosing among candidates from the few labels alone."""
