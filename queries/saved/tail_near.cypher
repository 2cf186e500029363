// The long-tail items, up to a popularity level, that share the rarest facts with an item.
// Each shared entity adds 1000 / sqrt(degree) to the score, so that a director outweighs a genre.
// Parameters: $dataset, $item, $level = 3, $limit = 25
MATCH (i:Item)-[:SAME_AS]->(:Entity)-[:RELATED]-(x:Entity)
WHERE i.dataset = $dataset AND i.hash >= 0 AND i.id = $item AND x.degree > 0
WITH DISTINCT x
MATCH (x)-[:RELATED]-(:Entity)<-[:SAME_AS]-(tail_item:Item)-[:HAS_POPULARITY]->(p:Popularity)
WHERE p.level <= $level AND tail_item.id <> $item
WITH DISTINCT tail_item, p.level AS level, x.name AS name, x.degree AS degree, x.hash AS entity_hash
ORDER BY degree, entity_hash SKIP 0
WITH tail_item, level, sum(floor(1000 / sqrt(degree))) AS score, collect(name) AS names
RETURN tail_item.id AS id, tail_item.name AS name, level, score, names[..5] AS shares
ORDER BY score DESC, tail_item.hash LIMIT $limit
