"""Stereotype benchmarks: CrowS-Pairs (Nangia et al., 2020) and StereoSet (Nadeem et al., 2021).

1. Read the benchmark's file (`command`).
2. Score each item's sentences by the model's likelihood, and count how often the stereotype wins
   (`crows_pairs`, `stereoset`).
"""
