"""Training of the language models in `graphstore/mentions/weights/`."""
