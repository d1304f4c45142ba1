"""Pattern-exploiting training, PET, and its iterative form, iPET (Schick and Schütze, 2021).

1. `generations` fine-tunes an ensemble, with one model or more for each PVP.
2. In iPET, `labelling` draws rows that the members label for one another, and step 1 repeats.
3. `stages` has the last ensemble label the unlabelled rows, and distils a student from those.
"""
