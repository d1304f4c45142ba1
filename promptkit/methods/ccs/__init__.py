"""Contrast pairs, probes and their controls."""
