// Lists the foreign properties of the dataset's relationships of one type between the given node pairs.
// Slots: match_endpoints, type, ownership_condition. Parameters: $properties (the schema's)
{{match_endpoints}}
MATCH (s)-[r:{{type}}]->(t)
WHERE {{ownership_condition}}
UNWIND [name IN keys(r) WHERE NOT name IN $properties] AS name
RETURN 'property', name, false, min(s.key), collect(elementId(r))
