// Reads the relationships of one type between two labels, in all datasets.
// Slots: source, type, target, columns
MATCH (s:{{source}})-[r:{{type}}]->(t:{{target}})
RETURN {{columns}}
