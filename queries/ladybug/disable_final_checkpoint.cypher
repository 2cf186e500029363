// Turns off the checkpoint on close, whose errors Ladybug ignores.
CALL force_checkpoint_on_close = false
