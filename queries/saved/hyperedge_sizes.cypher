// The number of hyperedges of each kind, and their sizes.
// Parameters: $dataset
MATCH (h:Hyperedge)-[m:HAS_MEMBER]->()
WHERE h.dataset = $dataset AND h.hash >= 0
WITH h.kind AS kind, h.key AS key, count(m.hop) AS size
RETURN kind, count(key) AS hyperedges, min(size) AS smallest, round(avg(size), 1) AS mean, max(size) AS largest
ORDER BY kind
