// Returns the keys of the members of the given hyperedges.
// Parameters: $keys
MATCH (h:Hyperedge)
WHERE h.key IN $keys
WITH h
MATCH (h)-[:HAS_MEMBER]->(n)
RETURN DISTINCT n.key
