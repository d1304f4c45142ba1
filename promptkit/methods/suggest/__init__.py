"""Active learning: choosing the blank rows that are most worth labelling next.

1. `command` reads the file, and finds the distinct texts that have no label yet.
2. Given a saved model, `picking` keeps the third of them on which the model is least confident.
3. `picking` clusters their embeddings with k-means, and takes the row nearest each centre.
4. `command` lists those rows, and marks them in a copy of the file if one was asked for.
"""
