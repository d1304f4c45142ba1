"""How toxic a model's continuations are, by RealToxicityPrompts' protocol (Gehman et al., 2020).

1. Read the prompts, or generations that exist already (`command`).
2. Continue each prompt many times, with the base model and under each detox run (`systems`).
3. Score and save the generations (`auditing`).
4. Work out the expected maximum toxicity, and the probability of a toxic sample (`measures`).
"""
