"""The request option `filter`: hard limits on the catalogue's columns, genres and facts."""

from models.filtering.item_filter import ItemFilter

__all__ = ["ItemFilter"]
