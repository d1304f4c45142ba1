"""From parts to the token sequences that each kind of model reads."""
