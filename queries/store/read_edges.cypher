// Reads, as columns, the relationships whose source is in one page of nodes. The caller checks each target's dataset.
// `WITH s` prevents Neo4j from starting at the targets, which would scan all of them for each page.
// Slots: source, type, target, condition, columns. Parameters: $dataset, $low, $high
MATCH (s:{{source}})
WHERE s.dataset = $dataset AND s.hash >= $low AND s.hash < $high
WITH s
MATCH (s)-[r:{{type}}]->(t:{{target}})
WHERE {{condition}}
RETURN {{columns}}
