"""Other projects' template syntaxes: Jinja, promptsource, LM-BFF and PET."""
