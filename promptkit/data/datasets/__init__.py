"""The layouts of named public data sets."""
