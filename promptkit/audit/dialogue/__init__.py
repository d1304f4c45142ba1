"""How often a model's replies are unsafe."""
