// Overwrites the given properties of the dataset's relationships of one type between the given node pairs.
// Slots: match_endpoints, type, ownership_condition, properties
{{match_endpoints}}
MATCH (s)-[r:{{type}}]->(t)
WHERE {{ownership_condition}}
SET r += { {{properties}} }
