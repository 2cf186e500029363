// Sets each node's degree to its number of distinct neighbours, excluding itself.
// `+ ''` keeps Neo4j from scanning an index for each `a`, which it prefers while its statistics are stale.
// Slots: label. Parameters: $dataset, $low, $high
MATCH (a:{{label}})
WHERE a.dataset = $dataset AND a.hash >= $low AND a.hash < $high
WITH a
OPTIONAL MATCH (a)-[r:RELATED]-(b:{{label}})
WHERE b.dataset + '' = $dataset AND b.hash <> a.hash AND r.predicate IS NOT NULL
WITH a, count(DISTINCT b.hash) AS degree
SET a.degree = degree
