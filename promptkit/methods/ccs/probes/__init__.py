"""The probes' arithmetic, on arrays of hidden states."""
