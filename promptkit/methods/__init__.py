"""One folder for each method, and the commands that use what any of them saved."""
