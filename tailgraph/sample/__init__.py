"""The bundled sample: a small, model-written film dataset that needs no download."""
