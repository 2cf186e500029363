"""Track the dialogue state and compose the reply text."""
