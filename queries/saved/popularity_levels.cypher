// The item count and the most popular items of each popularity level. Level 1 is the least popular.
// Parameters: $dataset, $examples = 5
MATCH (i:Item)-[:HAS_POPULARITY]->(p:Popularity)
WHERE p.dataset = $dataset AND p.hash >= 0
WITH p, i.name AS name, i.popularity AS popularity, i.hash AS item_hash ORDER BY popularity DESC, item_hash SKIP 0
WITH p, count(*) AS items, collect(name) AS names
RETURN p.level AS level, p.low AS low, p.high AS high, items, names[..$examples] AS examples ORDER BY level
