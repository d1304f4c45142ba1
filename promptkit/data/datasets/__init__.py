"""Readers and metrics for public data sets with special layouts, such as SuperGLUE."""
