"""Stream files of triples in bounded memory. Lines are processed in blocks, as Arrow arrays."""
