"""Built-in tasks, one YAML file each."""
