// Creates nodes, and returns their ids in the order of the rows.
// Slots: label, properties. Parameters: $rows, one list per node
UNWIND $rows AS row
CREATE (n:{{label}} { {{properties}} })
RETURN collect(id(n))
