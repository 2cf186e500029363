"""AWING: a graph transformer with popularity nodes and one preference for each relation."""
