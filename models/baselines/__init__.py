"""Baseline recommenders for comparison with HyCoRec and AWING."""
