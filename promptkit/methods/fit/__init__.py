"""From labelled rows to a classifier, with no prompt given.

It blends prompt fine-tuning (Gao et al., 2021) and SetFit (Tunstall et al., 2022) with linear heads
on the frozen models. `recipe` runs the steps:

1. `proposals` offers patterns and label words.
2. `readings` has the frozen models read each row once, into the features of `views`.
3. `frozen` chooses the pattern and the words by cross-validation, with the regressions of `ridge`.
4. Each `learner` is trained: `blend` on the frozen features, `tuned_prompt`, and `contrastive`.
5. `recipe` weighs the learners by their out-of-fold scores, and estimates the accuracy.
"""
