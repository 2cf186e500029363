"""Other recommenders on the same splits. They share no code with tailgraph."""
