// A user's hypergraph: the hyperedges of their dialogues, and of the items, entities and words linked to the user.
// `paths` counts the paths from the user to the dialogue or anchor. Disliked items are left out.
// Parameters: $dataset, $user, $limit = 200
MATCH (u:User)
WHERE u.dataset = $dataset AND u.hash >= 0 AND u.id = $user
WITH u
MATCH (u)-[:INTERACTED|HAD|HAS_MESSAGE|MENTIONS*1..3]->(n)
WITH u, n, count(*) AS paths
WHERE NOT EXISTS { MATCH (u)-[r:INTERACTED]->(n) WHERE r.weight <= 0 }
OPTIONAL MATCH (n)-[:SAME_AS]->(e:Entity)
WITH coalesce(e.key, n.key) AS anchor_key, sum(paths) AS paths
UNWIND [anchor_key + ':dialogue', anchor_key + ':entity', anchor_key + ':word'] AS key
MATCH (h:Hyperedge {key: key})-[m:HAS_MEMBER]->(member)
WITH h, paths, m.hop AS member_hop, member.hash AS member_hash, member.name AS name
ORDER BY member_hop, member_hash SKIP 0
WITH h, paths, count(*) AS size, collect(name) AS names
RETURN h.kind AS kind, h.name AS name, paths, size, names[..8] AS members, h.key AS key
ORDER BY CASE h.kind WHEN 'dialogue' THEN 0 WHEN 'entity' THEN 1 ELSE 2 END, paths DESC, h.hash LIMIT $limit
