"""Shortcuts that give the plain path's answers with less work."""
