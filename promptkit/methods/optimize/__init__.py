"""Searching for a better chat prompt, for answers that are written rather than picked.

1. `command` checks the prompt and the `metrics`, and `setup` sets the verdict's rows aside.
2. `search` races `candidates`: demonstrations and forms of the answer first, then edits to the
   instructions, as GEPA makes them (Agrawal et al., 2025). `grading` asks and pays once for each.
3. `verdict` sets the winner beside the given prompt, on rows that took no part in the choice.
4. `winner` is what a run saves and `load` opens, and `predicting` runs it to fill a `sheet`.

`tuning` changes the model in place of the prompt, and shares all but the second step.
"""
