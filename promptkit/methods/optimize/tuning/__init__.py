"""Tuning a chat model to write the answers, with a short prompt and LoRA (Hu et al., 2022).

1. `command` reads the rows, and takes the demonstrations out of the `prompt`.
2. A `teacher` may answer the blank rows, as PET's models do (Schick and Schütze, 2021).
3. `running` trains on the `schedule`, with the loss on the answer and its end token alone. It saves
   a winner that has an adapter, and sets that beside the given prompt on the untuned model.
"""
