"""How well a prompted model detects hate speech."""
