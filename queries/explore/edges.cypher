// Returns the relationships of one type between two sets of nodes.
// Slots: source, type, target. Parameters: $sources, $targets
MATCH (s:{{source}})
WHERE s.key IN $sources
WITH s
MATCH (s)-[r:{{type}}]->(t:{{target}})
WHERE t.key IN $targets
RETURN s.key, t.key, r
