"""The transformers back end, and the only code that loads weights."""
