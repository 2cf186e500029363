// Lists the foreign relationships of the given nodes, and the foreign properties of their other relationships.
// The element ids only let the caller count a relationship once if it is found from both ends.
// Slots: match_node, ownership_condition. Parameters: $keys, $properties (the schema's, by relationship type)
UNWIND $keys AS key
{{match_node}}
MATCH (n)-[r]-(m)
UNWIND CASE
  WHEN {{ownership_condition}} THEN [name IN keys(r) WHERE NOT name IN $properties[type(r)] | ['property', name]]
  ELSE [['relationship', type(r)]]
END AS finding
WITH key, r, finding, startNode(r) AS source, n.dataset AS dataset
RETURN finding[0], finding[1], source:Hyperedge AND source.dataset = dataset, min(key), collect(elementId(r))
