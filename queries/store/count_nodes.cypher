// Counts a dataset's nodes of one label.
// Slots: label. Parameters: $dataset
MATCH (n:{{label}})
WHERE n.dataset = $dataset AND n.hash >= 0
RETURN count(*)
