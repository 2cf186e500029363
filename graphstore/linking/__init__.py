"""Link catalogue items to knowledge graph entities by URI, id, or title, year and type."""
