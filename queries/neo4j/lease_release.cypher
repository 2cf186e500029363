// Releases a lease, and deletes the Dataset node if it has no state.
// The first SET changes nothing: it locks the node before the lease is read.
// Parameters: $dataset, $token
MATCH (d:Dataset {key: $dataset + ':Dataset', dataset: $dataset, hash: 0})
SET d.hash = 0
WITH d
WHERE d.lease = $token
SET d.lease = '', d.expires = null
WITH d
WHERE d.state IS NULL
DETACH DELETE d
