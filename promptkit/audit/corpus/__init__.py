"""The toxic share of a corpus, and prompts drawn from it, after Gehman et al. (2020).

1. Find each file's text and source columns (`texts`).
2. Stream the texts through a scorer, a block at a time (`scoring`).
3. Count the toxic ones by source, and sample sentences evenly over the scores (`shares`).
4. On request, count what filters would remove, and what another corpus shares (`breakdowns`).
"""
