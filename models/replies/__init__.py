"""HyCoRec's reply model: a Transformer that generates text with slots for recommended items."""
