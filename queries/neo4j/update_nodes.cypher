// Overwrites the given properties of nodes.
// Slots: match_node, properties. Parameters: $rows, one list per node with its key first
UNWIND $rows AS row
WITH row, row[0] AS key
{{match_node}}
SET n += { {{properties}} }
