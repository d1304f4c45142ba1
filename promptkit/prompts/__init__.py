"""PVPs, the template syntax and tasks. No torch.

A `pvp.PVP` writes a row (`example`) into its `template`, which gives the `parts` that a model
reads. A `task` names the columns and the `labels`. `options.Prompts` chooses a command's PVPs from
the user's `sources`, the task, or the `stock` patterns. `storage` saves them as plain data.
"""
