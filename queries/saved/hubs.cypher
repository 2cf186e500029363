// The entities with the most neighbours. Hyperedges do not grow through those above `graph.hub_degree`.
// Parameters: $dataset, $limit = 25
MATCH (e:Entity)
WHERE e.dataset = $dataset AND e.hash >= 0 AND e.degree > 0
RETURN e.name AS name, e.degree AS degree, e.id AS id ORDER BY degree DESC, e.hash LIMIT $limit
