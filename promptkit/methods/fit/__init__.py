"""From labelled rows to a classifier, with no prompt given."""
