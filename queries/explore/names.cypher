// Returns the ids, names and weights of one label's nodes as lists. The weight ranks equally good matches.
// Slots: label, name, weight. Parameters: $dataset
MATCH (n:{{label}})
WHERE n.dataset = $dataset AND n.hash >= 0
WITH n.id AS id, n.{{name}} AS name, coalesce(n.{{weight}}, 0) AS weight, n.hash AS node_hash ORDER BY node_hash SKIP 0
RETURN collect(id), collect(name), collect(weight)
