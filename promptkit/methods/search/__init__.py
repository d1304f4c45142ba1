"""Searches that propose PVPs and rank them from the few labels.

1. Propose templates: `t5` (LM-BFF; Gao, Fisch and Chen, 2021) or `autoprompt` (Shin et al., 2020).
2. Or propose label words: `label_words` (the same two papers) or `petal` (Schick et al., 2020).
3. Or have a chat model write and revise the instructions: `chat_templates`.
4. Rank the candidates by CV or MDL (Perez, Kiela and Cho, 2021): calibrated on the frozen model in
   `contest`, or by what `learners` make of them in `ranking`.
5. Save the winner, and compare it with the given prompt: `searching`, `comparison`.

`command` checks the inputs. `templates`, `labels` and `select` then run one command each.
"""
