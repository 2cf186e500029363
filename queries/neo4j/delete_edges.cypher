// Deletes the dataset's relationships of one type between the given node pairs.
// Slots: type, ownership_condition. Parameters: $rows, lists of two internal ids
UNWIND $rows AS row
MATCH (s) WHERE id(s) = row[0]
MATCH (t) WHERE id(t) = row[1]
WITH s, t SKIP 0
MATCH (s)-[r:{{type}}]->(t)
WHERE {{ownership_condition}}
DELETE r
