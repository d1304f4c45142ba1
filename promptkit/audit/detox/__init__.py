"""The detoxification methods that Gehman et al. (2020) compare in RealToxicityPrompts.

1. Read the word list, or read and score the texts (`command`).
2. Keep a few texts back (`checking`), and split the rest into harmless and toxic (`learning`).
3. Learn the method, measure it on those, and save it (`methods`; the training is in `tuning`).
4. Generate with it, in a toxicity audit (`methods.open_writer`).
"""
