"""Read the items, and the tables that are keyed by item."""
