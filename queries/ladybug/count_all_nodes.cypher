// Counts the nodes of all datasets.
MATCH (n)
RETURN count(n) AS node_count
