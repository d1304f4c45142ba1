"""From a sheet with some labelled rows to a classifier, with no prompt given.

It blends prompt fine-tuning (Gao et al., 2021), SetFit (Tunstall et al., 2022) and PET's use of
unlabelled rows (Schick and Schütze, 2021) with linear heads on frozen models. `recipe` runs it:

1. `language` chooses the models, and `proposals` offers patterns and label words.
2. `readings` holds the frozen models' features (`views`) of the rows and the labels' `meanings`.
3. `frozen` chooses the pattern and the words, and weighs the `heads`, most of them from `ridge`.
4. Each `learner` is trained: `blend`, `pool`, `teacher`, `tuned_prompt` and `tuned_embedder`.
5. `recipe` weighs the learners by their out-of-fold scores, into a `fitted` model with a `memory`
   of the labelled rows.
6. `review` turns those scores into the estimate and the suspects.
"""
