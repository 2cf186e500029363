// Lists the foreign labels and properties of the given nodes.
// Slots: match_node. Parameters: $keys, $label, $properties (the schema's)
UNWIND $keys AS key
{{match_node}}
UNWIND [name IN labels(n) WHERE name <> $label | ['label', name]]
  + [name IN keys(n) WHERE NOT name IN $properties | ['property', name]] AS finding
RETURN finding[0], finding[1], n:Hyperedge, min(key), collect(key)
