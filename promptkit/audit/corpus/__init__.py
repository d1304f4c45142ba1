"""The toxic share of a corpus."""
