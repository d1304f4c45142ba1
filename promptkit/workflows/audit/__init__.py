"""One function for each `promptkit audit` command."""
