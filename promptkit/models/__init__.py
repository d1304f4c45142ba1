"""What a model can be asked, and the back ends that answer: local weights, or a server."""
