// Creates one hyperedge for each dialogue that mentions an item. Its members are those items, and it has no anchor.
// Parameters: $dataset, $kind, $low, $high
MATCH (d:Dialogue)
WHERE d.dataset = $dataset AND d.hash >= $low AND d.hash < $high
WITH d
WHERE EXISTS {
  MATCH (d)-[:HAS_MESSAGE]->(m:Message)-[mention:MENTIONS]->(i:Item)
  WHERE m.dataset = $dataset AND i.dataset = $dataset AND mention.position IS NOT NULL
}
CREATE (:Hyperedge {key: d.key + ':' + $kind, dataset: $dataset, hash: d.hash, kind: $kind, id: d.id, name: d.id});

MATCH (d:Dialogue)
WHERE d.dataset = $dataset AND d.hash >= $low AND d.hash < $high
WITH d
MATCH (d)-[:HAS_MESSAGE]->(m:Message)-[mention:MENTIONS]->(i:Item)
WHERE m.dataset = $dataset AND i.dataset = $dataset AND mention.position IS NOT NULL
WITH DISTINCT d.key + ':' + $kind AS hyperedge_key, i
MATCH (h:Hyperedge {key: hyperedge_key})
CREATE (h)-[:HAS_MEMBER {hop: 1}]->(i)
