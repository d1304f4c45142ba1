"""One small network that answers as a saved model does, and runs without promptkit.

1. `command` checks the inputs, and `folder` that nothing of the user's would be replaced.
2. `exporting` has the saved model label the rows and distils a student from them, which is PET's
   last step (Schick and Schütze, 2021). A model that is already one small network skips this.
3. `networks` writes that network as ONNX, and as weights for transformers.
4. `exporting` checks the graph against torch and measures it, and `readme` writes that down.

A tuned chat model needs no student: `chat_model` writes it whole, in place of steps 2 to 4.
"""
