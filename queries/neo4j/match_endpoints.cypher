// A fragment that binds `row`, its source `s` and its target `t`, and skips a row with a missing endpoint.
// Each node is found by its id and verified by its key, because Neo4j reuses the id of a deleted node for any client's
// next one.
// Parameters: $source_ids, $source_keys, $target_ids, $target_keys, $rows (lists that start with indexes into those)
WITH COLLECT {
  UNWIND range(0, size($source_ids) - 1) AS index
  OPTIONAL MATCH (n) WHERE id(n) = $source_ids[index] AND n.key = $source_keys[index]
  RETURN n
} AS sources, COLLECT {
  UNWIND range(0, size($target_ids) - 1) AS index
  OPTIONAL MATCH (n) WHERE id(n) = $target_ids[index] AND n.key = $target_keys[index]
  RETURN n
} AS targets
UNWIND $rows AS row
WITH row, sources[row[0]] AS s, targets[row[1]] AS t
WHERE s IS NOT NULL AND t IS NOT NULL
