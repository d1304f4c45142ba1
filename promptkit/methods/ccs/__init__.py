"""Contrast-consistent search: finding a direction for truth in hidden states, with no labels.

Burns, Ye, Klein and Steinhardt (2023), "Discovering Latent Knowledge in Language Models Without
Supervision". `command` checks the inputs, and `running` takes these steps:

1. Divide the rows into unlabelled pairs, held-out rows and test rows (`pairing`).
2. State each row with each label's word, and read the hidden states (`reader`, `cache`).
3. Normalise each template's states (`contrast_sets`, `probes.normalising`).
4. Fit a probe for each template and layer (`discovery`, `probes`).
5. Choose one, and which of its sides is true (`choice`, `signs`), and save it (`probe`).
6. Score it beside random directions, zero-shot and a supervised probe (`controls`, `baselines`).

`study` reruns the paper. `activations` and `estimator` offer step 2, and steps 3 to 5, separately.
`verdict` keeps a saved probe that found nothing from answering, and `classifier` is the loaded one.
"""
