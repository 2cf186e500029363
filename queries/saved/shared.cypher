// The facts, keywords, dialogues and users that two items share.
// It avoids UNION, whose branches have no guaranteed order.
// Parameters: $dataset, $item, $other
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= 0 AND i.id IN [$item, $other]
WITH i
UNWIND [1, 2, 3, 4] AS path_type
OPTIONAL MATCH (i)-[:SAME_AS]->(:Entity)-[r:RELATED]-(e:Entity) WHERE path_type = 1
OPTIONAL MATCH (i)-[:MENTIONS]->(c:Concept) WHERE path_type = 2
OPTIONAL MATCH (i)<-[:MENTIONS]-(:Message)<-[:HAS_MESSAGE]-(d:Dialogue) WHERE path_type = 3
OPTIONAL MATCH (i)<-[interaction:INTERACTED]-(u:User) WHERE path_type = 4 AND interaction.weight > 0
WITH path_type, coalesce(e.name, c.name, d.id, u.id) AS name, coalesce(e.hash, c.hash, d.hash, u.hash) AS node_hash,
  coalesce(e.degree, 0) AS degree, i.id AS item_id,
  CASE path_type WHEN 1 THEN r.predicate WHEN 2 THEN 'keyword' WHEN 3 THEN 'dialogue' ELSE 'user' END AS through
WHERE name IS NOT NULL
WITH path_type, name, degree, node_hash,
  min(CASE WHEN item_id = $item THEN through END) AS item_relation,
  min(CASE WHEN item_id = $other THEN through END) AS other_relation
WHERE item_relation IS NOT NULL AND other_relation IS NOT NULL
WITH path_type,
  CASE WHEN item_relation = other_relation THEN item_relation ELSE item_relation + ' / ' + other_relation END
  AS through, name, degree, node_hash
ORDER BY degree, node_hash SKIP 0
WITH path_type, through, count(*) AS count, collect(name) AS names, min(degree) AS min_degree
RETURN through, count, names[..8] AS examples ORDER BY path_type, min_degree, through
