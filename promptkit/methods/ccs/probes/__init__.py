"""The probes' arithmetic, on arrays of hidden states.

`normalising` prepares the states. `methods.fit` takes a probe's name to `ccs` or `directions`, and
gives a `readout`. Many problems, such as a model's layers, are fitted side by side.
"""
