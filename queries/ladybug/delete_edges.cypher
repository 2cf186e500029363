// Deletes every relationship of one type between the given node pairs.
// Slots: source, type, target
// Parameters: $frame, with the key columns `source` and `target`; $sources (its source keys, which narrow the scan)
LOAD FROM $frame
WITH source, target
MATCH (s:{{source}})-[r:{{type}}]->(t:{{target}})
WHERE s.key IN $sources AND s.key = source AND t.key = target
DELETE r
