// Overwrites the given properties of the relationships of one type between the given node pairs.
// Slots: source, type, target, assignments
// Parameters: $frame, whose column names have the prefix `new_`; $sources (its source keys, which narrow the scan)
LOAD FROM $frame
MATCH (s:{{source}})-[r:{{type}}]->(t:{{target}})
WHERE s.key IN $sources AND s.key = new_source AND t.key = new_target
SET {{assignments}}
