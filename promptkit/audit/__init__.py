"""Bias and toxicity benchmarks, toxicity scorers and detoxification."""
