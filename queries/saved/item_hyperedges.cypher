// The hyperedges that contain an item or its entity, and those anchored at its keywords.
// `hop` is the item's distance from the hyperedge's anchor.
// Parameters: $dataset, $item, $limit = 100
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= 0 AND i.id = $item
WITH i
MATCH (i)-[:SAME_AS|MENTIONS*0..1]->(n)
WITH n
MATCH (n)<-[membership:HAS_MEMBER]-(h:Hyperedge)
WHERE membership.hop = 0 OR NOT n.key STARTS WITH ($dataset + ':Concept:')
WITH h, min(membership.hop) AS hop
MATCH (h)-[m:HAS_MEMBER]->(member)
WITH h, hop, m.hop AS member_hop, member.hash AS member_hash, member.name AS name
ORDER BY member_hop, member_hash SKIP 0
WITH h, hop, count(*) AS size, collect(name) AS names
RETURN h.kind AS kind, h.name AS name, hop, size, names[..8] AS members, h.key AS key
ORDER BY hop, size DESC, h.hash, h.kind LIMIT $limit
