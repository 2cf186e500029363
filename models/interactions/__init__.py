"""Splits and the base network for recommending from user-item interactions."""
