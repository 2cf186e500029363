// Creates one hyperedge for each reviewed item: the item and the $members words with the highest total review weight.
// Parameters: $dataset, $kind, $low, $high, $members
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= $low AND i.hash < $high
WITH i
WHERE EXISTS {
  MATCH (i)<-[:REVIEWS]-(r:Review)-[m:MENTIONS]->(c:Concept)
  WHERE r.dataset = $dataset AND c.dataset = $dataset AND m.weight IS NOT NULL
}
CREATE (:Hyperedge {key: i.key + ':' + $kind, dataset: $dataset, hash: i.hash, kind: $kind, id: i.id, name: i.name})
  -[:HAS_MEMBER {hop: 0}]->(i);

MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= $low AND i.hash < $high
WITH i
MATCH (i)<-[:REVIEWS]-(r:Review)-[m:MENTIONS]->(c:Concept)
WHERE r.dataset = $dataset AND c.dataset = $dataset AND m.weight IS NOT NULL
WITH i.key + ':' + $kind AS hyperedge_key, c.key AS word_key, c.hash AS word_hash, sum(m.weight) AS weight
WITH hyperedge_key, word_key, weight, word_hash ORDER BY hyperedge_key, weight DESC, word_hash SKIP 0
WITH hyperedge_key, collect(word_key) AS ranked_keys
MATCH (h:Hyperedge {key: hyperedge_key})
UNWIND ranked_keys[..$members] AS word_key
MATCH (c:Concept {key: word_key})
WHERE c.dataset = $dataset
CREATE (h)-[:HAS_MEMBER {hop: 1}]->(c)
