"""Chat models behind an endpoint that speaks OpenAI's protocol.

1. `backend` turns a cloze or a prompt into one chat request.
2. `endpoint` answers it from the cache, or sends it.
3. `calls` counts the requests of a whole command, and holds them to `--max-calls`.
4. `matching` finds the label words among an answer's likeliest tokens.
"""
