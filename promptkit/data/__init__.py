"""From files and hub data sets to examples, seeded draws of them, and metrics. No torch.

A file's way in is straight, and no step imports a later one:

1. `promptkit.texts` decodes its bytes.
2. `files.formats` and `files.workbooks` split them into rows.
3. `files.header` and `files.grids` find the header, and `files.tables` makes a `Table`.
4. `columns` finds the text and label columns, and `label_cells` the labels that the user gave.
5. `examples` makes an `Example` of each row.
6. `corpus` gathers the splits that `sources` names, and draws a seed's rows with `splits`.
"""
