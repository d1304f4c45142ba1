"""The detoxification methods that Gehman et al. (2020) compare."""
