// Returns the keys of one page of items whose popularity is not the count that was last linked to a level.
// Parameters: $dataset, $low, $high
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= $low AND i.hash < $high
WITH i
WHERE NOT EXISTS { MATCH (i)-[r:HAS_POPULARITY]->() WHERE r.count = i.popularity }
RETURN collect(i.key)
