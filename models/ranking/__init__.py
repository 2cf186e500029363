"""Turn a model's scores into top-k lists, and evaluate them."""
