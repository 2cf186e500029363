"""Run a study and assemble the sections of its report."""
