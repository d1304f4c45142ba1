"""Plots, pages, tables and model cards, drawn from run folders alone.

`command` is `promptkit report`, which renders a `page` or a `comparison`. `card_command` is
`promptkit card`, which renders a `card` with an estimate of its `energy`. The rest draw plots.
"""
