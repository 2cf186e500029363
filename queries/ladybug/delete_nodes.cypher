// Deletes nodes and their relationships.
// Slots: label. Parameters: $frame, with the column `deleted_key`
LOAD FROM $frame
MATCH (n:{{label}} {key: deleted_key})
DETACH DELETE n
