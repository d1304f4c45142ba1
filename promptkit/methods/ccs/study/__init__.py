"""The analyses of Burns et al. (2023), and the controls of Farquhar et al. (2023).

1. Read the study (`options`) and its tasks (`tasks`). `running` takes the other steps.
2. For each model and task, fit one probe on all the templates, and score it beside others (`case`).
3. Vary the layer, the number of pairs and the wording (`analyses`, `outputs`).
4. Try each task's probe on the other tasks (`transfer`).
5. Sum up with intervals, and judge the paper's claims (`findings`, `statistics`).
"""
