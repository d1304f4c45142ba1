"""Fine-tuning on a few labelled rows, and what a prompt is worth in rows."""
