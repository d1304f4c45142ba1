"""Writing text with a causal model."""
