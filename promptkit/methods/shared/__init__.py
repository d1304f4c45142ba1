"""What every command does around its method: read inputs, open a run, write predictions."""
