"""Fine-tuning on a few labelled rows, and what a prompt is worth in rows.

`train` is LM-BFF's prompt fine-tuning (Gao et al., 2021), with ADAPET's losses (Tam et al., 2021)
and a plain classification head as alternatives:

1. `command` reads the data and the PVPs.
2. `tuning` builds a predictor for each PVP, trains it and saves it. At paper effort it keeps the
   checkpoint that is best on a dev set, from `training.grid`.

`classifier` does the same for rows in Python, as a scikit-learn estimator. `advantage` trains at
several sizes, and measures the gap between the learning curves (Le Scao and Rush, 2021).
"""
