// Returns the keys of one page of hyperedges, except those whose kind is in the list $current_kinds.
// Parameters: $dataset, $low, $high, $current_kinds
MATCH (h:Hyperedge)
WHERE h.dataset = $dataset AND h.hash >= $low AND h.hash < $high AND (h.kind IS NULL OR NOT h.kind IN $current_kinds)
RETURN collect(h.key)
