"""Measuring bias and toxicity, and lessening toxicity.

Each folder is one command or benchmark. Its `command` module reads and checks the inputs before
torch is loaded. They share `scorers` (how toxic a text is), `intervals`, `options` and `shared`.
"""
