// A fragment that binds each member `a` from which the hyperedge `h` grows by one hop: the anchor, or a member of the
// previous hop that is not a hub.
// Slots: label. Parameters: $dataset, $previous, $hub_degree
MATCH (h)-[m:HAS_MEMBER]->(a:{{label}})
WHERE m.hop = $previous AND (m.hop = 0 OR a.degree <= $hub_degree) AND a.dataset = $dataset
