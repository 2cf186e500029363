// Adds the first $members candidates to each hyperedge of a kind. Ladybug has no subqueries, so it sorts a whole page.
// Slots: label, expanded_members, candidates. Parameters: theirs, $kind, $low, $high, $hop, $members
MATCH (h:Hyperedge)
WHERE h.dataset = $dataset AND h.hash >= $low AND h.hash < $high AND h.kind = $kind
WITH h
MATCH (h)-[:HAS_MEMBER]->(existing:{{label}})
WHERE existing.dataset = $dataset
WITH h, collect(existing.hash) AS member_hashes
{{expanded_members}}
// Projects scalars, because Ladybug would otherwise copy entire nodes through the aggregation and the sort.
WITH h.key AS hyperedge_key, h.hash AS hyperedge_hash, member_hashes, a
{{candidates}} AND NOT b.hash IN member_hashes
WITH hyperedge_key, hyperedge_hash, b.degree AS degree, b.hash AS candidate_hash, count(DISTINCT a.hash) AS path_count
ORDER BY hyperedge_hash, path_count DESC, degree, candidate_hash SKIP 0
WITH hyperedge_key, collect(candidate_hash) AS ranked_hashes
MATCH (h:Hyperedge {key: hyperedge_key})
UNWIND ranked_hashes[..$members] AS candidate_hash
MATCH (b:{{label}} {hash: candidate_hash})
WHERE b.dataset = $dataset
CREATE (h)-[:HAS_MEMBER {hop: $hop}]->(b)
