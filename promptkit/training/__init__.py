"""The training loop and the classifiers that it trains."""
