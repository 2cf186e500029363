// The words with the most neighbours in ConceptNet.
// Parameters: $dataset, $limit = 25
MATCH (c:Concept)
WHERE c.dataset = $dataset AND c.hash >= 0 AND c.degree > 0
RETURN c.name AS name, c.degree AS degree ORDER BY degree DESC, c.hash LIMIT $limit
