// The knowledge graph's predicates, ordered by their number of facts.
// Parameters: $dataset, $limit = 25
MATCH (e:Entity)-[r:RELATED]->(:Entity)
WHERE e.dataset = $dataset AND e.hash >= 0
WITH r.predicate AS predicate, count(e.hash) AS facts
RETURN predicate, facts ORDER BY facts DESC, predicate LIMIT $limit
