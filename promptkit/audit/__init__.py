"""Measuring bias and toxicity, and lessening toxicity.

Each folder is one command or benchmark. Its `command` module reads and checks the inputs with no
torch, and hands them to one sibling. They share `scorers` (how toxic a text is), `generation`
(a model's continuations), `intervals`, `options`, and `inputs` (run identity and output files).
"""
