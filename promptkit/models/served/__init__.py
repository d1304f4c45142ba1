"""Chat models behind an endpoint that speaks OpenAI's protocol.

1. `backend` turns a cloze or a prompt into one chat request.
2. `endpoint` takes its reply from the run's store, or counts a call and sends it through `client`.
3. `dialect` changes a request that the server refuses, and `faults` explains one that fails.
4. `matching` turns a reply into the probabilities of the label words.
"""
