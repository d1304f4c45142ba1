"""The only code that loads weights: encoding, packing, scores, states, generation."""
