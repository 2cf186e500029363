// The hyperedges that hold a word, its own first.
// Parameters: $dataset, $word, $limit = 25
MATCH (c:Concept)
WHERE c.dataset = $dataset AND c.hash >= 0 AND c.id = $word
WITH c
MATCH (c)<-[held:HAS_MEMBER]-(h:Hyperedge)
WITH h, min(held.hop) AS hop
MATCH (h)-[m:HAS_MEMBER]->(member)
WITH h, hop, m.hop AS depth, member.hash AS tie, member.name AS name ORDER BY depth, tie SKIP 0
WITH h, hop, count(*) AS size, collect(name) AS names
RETURN h.kind AS kind, h.name AS name, hop, size, names[..8] AS members, h.key AS key
ORDER BY hop, size DESC, h.hash, h.kind LIMIT $limit
