// Finds an item that has a non-empty value for a property.
// Slots: property. Parameters: $dataset
MATCH (n:Item)
WHERE n.dataset = $dataset AND n.hash >= 0 AND n.{{property}} <> ''
RETURN n.key
LIMIT 1
