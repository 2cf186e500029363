"""Read a dataset from the store and write it as a snapshot."""
