"""The detoxification methods that Gehman et al. (2020) compare in RealToxicityPrompts.

1. Read the word list, or read and score the texts (`command`).
2. Split the texts into harmless and toxic (`learning`).
3. Learn and save the method (`methods`; the training loops are in `tuning`).
4. Generate with it, in a toxicity audit (`methods.open_writer`).
"""
