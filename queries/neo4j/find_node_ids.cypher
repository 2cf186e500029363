// Returns the keys and the ids of those of the given nodes that exist.
// Slots: match_node. Parameters: $rows, one list per node with its key first
UNWIND $rows AS row
WITH row[0] AS key
{{match_node}}
RETURN collect(key), collect(id(n))
