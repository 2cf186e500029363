// Returns the members of the given hyperedges, ordered by hop. An item's entity is reported as the item.
// Parameters: $keys
MATCH (h:Hyperedge)
WHERE h.key IN $keys
WITH h
MATCH (h)-[m:HAS_MEMBER]->(n)
WITH h, m.hop AS hop, n
OPTIONAL MATCH (n)<-[:SAME_AS]-(i:Item)
RETURN h.key, coalesce(i.key, n.key), coalesce(i.id, n.id), coalesce(i.name, n.name), hop,
  coalesce(i.popularity, n.popularity)
ORDER BY hop, n.hash, i.hash
