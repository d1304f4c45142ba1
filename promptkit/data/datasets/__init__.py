"""Readers and metrics for public data sets with layouts of their own, such as SuperGLUE."""
