// Counts the derived relationships of one page of derived nodes, by hyperedge kind or else by label.
// Slots: label. Parameters: $dataset, $low, $high
MATCH (n:{{label}})
WHERE n.dataset = $dataset AND n.hash >= $low AND n.hash < $high
RETURN coalesce(n.kind, '{{label}}'), sum(COUNT { (n)-[:HAS_MEMBER]-() } + COUNT { (n)-[:HAS_POPULARITY]-() })
