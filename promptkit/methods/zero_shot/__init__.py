"""Scoring rows with a PVP and no training."""
