"""Searches that propose and rank PVPs."""
