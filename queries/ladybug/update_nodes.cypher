// Overwrites the given properties of nodes.
// Slots: label, assignments. Parameters: $frame, whose column names have the prefix `new_`
LOAD FROM $frame
MATCH (n:{{label}} {key: new_key})
SET {{assignments}}
