// Creates one hyperedge for each keyword of the catalogue, the reviews and the training dialogues.
// Validation and test dialogues contribute no anchors.
// Parameters: $dataset, $kind, $low, $high
// Grows: Concept
MATCH (c:Concept)
WHERE c.dataset = $dataset AND c.hash >= $low AND c.hash < $high
WITH c
WHERE EXISTS { MATCH (i:Item)-[m:MENTIONS]->(c) WHERE i.dataset = $dataset AND m.weight IS NOT NULL }
  OR EXISTS { MATCH (r:Review)-[m:MENTIONS]->(c) WHERE r.dataset = $dataset AND m.weight IS NOT NULL }
  OR EXISTS {
    MATCH (d:Dialogue)-[:HAS_MESSAGE]->(m:Message)-[mention:MENTIONS]->(c)
    WHERE d.split = 'train' AND d.dataset = $dataset AND m.dataset = $dataset AND mention.position IS NOT NULL
  }
CREATE (:Hyperedge {key: c.key + ':' + $kind, dataset: $dataset, hash: c.hash, kind: $kind, id: c.id, name: c.name})
  -[:HAS_MEMBER {hop: 0}]->(c)
