"""The detoxification methods that Gehman et al. (2020) compare in RealToxicityPrompts.

1. Read the texts or the word list (`command`).
2. Score the texts, and split them into harmless and toxic (`learning`).
3. Learn and save the method (`methods`; the training loops are in `tuning`).
4. Generate with it, in a toxicity audit (`methods.open_writer`).
"""
