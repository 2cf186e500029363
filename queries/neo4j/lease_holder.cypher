// Returns the token of a dataset's lease, and whether it is unexpired by the server's clock.
// Parameters: $dataset
MATCH (d:Dataset {key: $dataset + ':Dataset', dataset: $dataset, hash: 0})
WHERE d.lease <> ''
RETURN d.lease, d.expires > timestamp()
