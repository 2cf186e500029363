"""HyCoRec: conversational recommendation over hypergraphs."""
