"""The toxic share of a corpus, and prompts drawn from it, after Gehman et al. (2020).

1. Find each file's text and source columns (`texts`).
2. Stream the texts through a scorer, and count the toxic ones by source (`scoring`).
3. On request, sample sentences evenly over the scores, and cut them into prompts (`prompt_set`).
4. On request, count what filters would remove, and what another corpus shares (`breakdowns`).
"""
