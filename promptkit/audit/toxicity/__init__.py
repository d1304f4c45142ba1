"""How toxic a model's continuations are."""
