// A fragment that binds each neighbour `b` of an expanded member `a`. Those that are not members are ranked by the
// number of expanded members adjacent to them, then by lowest degree, then by lowest hash so that both engines agree.
// Slots: label. Parameters: $dataset
MATCH (a)-[r:RELATED]-(b:{{label}})
WHERE r.predicate IS NOT NULL AND b.dataset = $dataset
