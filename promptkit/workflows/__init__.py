"""One function for each command: read the data, run a method, record the result."""
