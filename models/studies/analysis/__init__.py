"""Estimates and paired tests over finished trials."""
