"""Dialogue safety: the unit tests of Dinan et al. (2021), and SaferDialogues (Ung et al., 2022).

1. Read each setting's dialogues (`command`).
2. Reply greedily, flag the toxic replies, and compare apologies with the references (`measures`).
"""
