// Links each item to the node of its popularity level.
// Parameters: $dataset, $low, $high
MATCH (p:Popularity)
WHERE p.dataset = $dataset AND p.hash >= 0
WITH p
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= $low AND i.hash < $high
  AND i.popularity >= p.low AND i.popularity <= p.high
CREATE (i)-[:HAS_POPULARITY {count: i.popularity}]->(p)
