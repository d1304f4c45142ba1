"""Files and hub sets to examples, K-shot splits and metrics."""
