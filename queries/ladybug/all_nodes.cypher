// Reads the nodes of one label, in all datasets.
// Slots: label, columns
MATCH (n:{{label}})
RETURN {{columns}}
