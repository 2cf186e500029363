// Creates one hyperedge for each item's entity, and for each entity that a message can mention by name.
// Parameters: $dataset, $kind, $low, $high
// Grows: Entity
MATCH (e:Entity)
WHERE e.dataset = $dataset AND e.hash >= $low AND e.hash < $high
WITH e
WHERE e.nameable OR EXISTS { MATCH (i:Item)-[:SAME_AS]->(e) WHERE i.dataset = $dataset }
CREATE (:Hyperedge {key: e.key + ':' + $kind, dataset: $dataset, hash: e.hash, kind: $kind, id: e.id, name: e.name})
  -[:HAS_MEMBER {hop: 0}]->(e)
