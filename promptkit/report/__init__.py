"""Plots, pages, tables and model cards, drawn from run folders alone."""
