// The items that have no facts other than genres, the most popular first.
// Parameters: $dataset, $limit = 25
MATCH (i:Item)-[:SAME_AS]->(e:Entity)
WHERE i.dataset = $dataset AND i.hash >= 0
WITH i, e
OPTIONAL MATCH (e)-[r:RELATED]-(x:Entity)
WHERE NOT x.id STARTS WITH 'genre:'
WITH i, e, count(x.hash) AS fact_count
WHERE fact_count = 0
RETURN i.id AS id, i.name AS name, i.popularity AS popularity, e.id AS entity
ORDER BY coalesce(i.popularity, 0) DESC, i.hash LIMIT $limit
