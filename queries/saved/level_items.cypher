// The items of one popularity level, the most popular first.
// Parameters: $dataset, $level = 1, $limit = 25
MATCH (i:Item)-[:HAS_POPULARITY]->(p:Popularity)
WHERE p.dataset = $dataset AND p.hash >= 0 AND p.level = $level
RETURN i.id AS id, i.name AS name, i.popularity AS popularity ORDER BY popularity DESC, i.hash LIMIT $limit
