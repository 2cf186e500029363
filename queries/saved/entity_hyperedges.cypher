// The hyperedges that contain an entity, starting with the one that it anchors.
// Parameters: $dataset, $entity, $limit = 25
MATCH (e:Entity)
WHERE e.dataset = $dataset AND e.hash >= 0 AND e.id = $entity
WITH e
MATCH (e)<-[membership:HAS_MEMBER]-(h:Hyperedge)
WITH h, min(membership.hop) AS hop
MATCH (h)-[m:HAS_MEMBER]->(member)
WITH h, hop, m.hop AS member_hop, member.hash AS member_hash, member.name AS name
ORDER BY member_hop, member_hash SKIP 0
WITH h, hop, count(*) AS size, collect(name) AS names
RETURN h.kind AS kind, h.name AS name, hop, size, names[..8] AS members, h.key AS key
ORDER BY hop, size DESC, h.hash, h.kind LIMIT $limit
