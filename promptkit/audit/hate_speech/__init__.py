"""How well a prompted model detects hate speech, after Chiu, Collins and Alexander (2021).

1. Read ETHOS (`command`).
2. Ask about the same comments with no, one or several solved examples, and take F1 (`detection`).
"""
