"""Measuring bias and toxicity, and lessening toxicity.

Each folder is one command or benchmark. Its `command` module reads and checks the inputs, and only
then imports the modules that load torch. The files beside the folders are what the audits share.
"""
