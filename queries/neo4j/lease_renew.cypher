// Extends the lease if $token still holds it. The first SET locks the node until the transaction ends,
// so the transaction's other writes commit before another run can acquire the lease.
// Parameters: $dataset, $token, $milliseconds, $has_written (whether to change `revision`, which readers compare)
MATCH (d:Dataset {key: $dataset + ':Dataset', dataset: $dataset, hash: 0})
SET d.hash = 0
WITH d
WHERE d.lease = $token
SET d.expires = timestamp() + $milliseconds, d.revision = CASE WHEN $has_written THEN randomUUID() ELSE d.revision END
RETURN d.lease
