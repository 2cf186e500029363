// Acquires a lease that is free, has expired, or belongs to an ended run of this workspace.
// The first SET changes nothing: it locks the node before the lease is read.
// Parameters: $dataset, $token, $milliseconds, $stale_tokens (the tokens of ended runs)
MERGE (d:Dataset {key: $dataset + ':Dataset', dataset: $dataset, hash: 0})
SET d.hash = 0
WITH d
WHERE coalesce(d.lease, '') = '' OR d.lease IN $stale_tokens OR d.expires <= timestamp()
SET d.lease = $token, d.expires = timestamp() + $milliseconds
RETURN d.lease
