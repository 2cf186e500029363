"""Neural network operators shared by the models, one per module."""
