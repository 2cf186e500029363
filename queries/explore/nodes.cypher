// Returns the given nodes of one label with all their properties.
// Slots: label. Parameters: $keys
MATCH (n:{{label}})
WHERE n.key IN $keys
RETURN n
