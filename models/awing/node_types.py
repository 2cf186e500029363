"""The node types of AWING's graph, in the order of their nodes."""

ITEM, ENTITY, POPULARITY_LEVEL, USER = range(4)
