"""The DataFrame API behind `tailgraph.fit` and `tailgraph.load`, and the file exports that the commands share."""
