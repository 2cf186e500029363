// Returns entire Dataset nodes, because their properties depend on the engine and the store format.
// A node without `state` only stores the lease of a first ingest or of a deletion.
MATCH (d:Dataset)
WHERE d.hash = 0 AND d.key = d.dataset + ':Dataset' AND d.state IS NOT NULL
RETURN d
