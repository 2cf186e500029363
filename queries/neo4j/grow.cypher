// Adds the first $members candidates to each hyperedge of a kind. The subquery keeps only those, and needs no index.
// Slots: expanded_members, candidates. Parameters: theirs, $kind, $low, $high, $hop, $members
MATCH (h:Hyperedge)
WHERE h.dataset = $dataset AND h.hash >= $low AND h.hash < $high AND h.kind = $kind
WITH h, [(h)-[:HAS_MEMBER]->(existing) | id(existing)] AS member_ids
CALL (h, member_ids) {
  {{expanded_members}}
  WITH a
  {{candidates}} AND NOT id(b) IN member_ids
  WITH b, count(DISTINCT a) AS path_count
  ORDER BY path_count DESC, b.degree, b.hash LIMIT $members
  RETURN collect(b) AS new_members
}
UNWIND new_members AS b
CREATE (h)-[:HAS_MEMBER {hop: $hop}]->(b)
