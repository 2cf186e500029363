"""The gradient loop and its checkpoints."""
