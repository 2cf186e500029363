// Returns the sum that `_compute_checksum` in graphstore/store/stored_tables.py defines, for one page of users.
// Parameters: $dataset, $low, $high, $modulus
MATCH (s:User)
WHERE s.dataset = $dataset AND s.hash >= $low AND s.hash < $high
WITH s, s.hash % $modulus AS source
MATCH (s)-[r:INTERACTED]->(t)
WITH source, source * (t.hash % $modulus) % $modulus AS pair,
  (r.timestamp % $modulus + 1000003 * r.fold + toInteger(r.weight * 1048573 % $modulus)) % $modulus AS value
RETURN sum((pair * value + source) % $modulus)
