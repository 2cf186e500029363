// Deletes up to $max_edges of the nodes' relationships that satisfy a condition, and returns whether that was all.
// If so, it deletes the nodes too, unless $keeps_nodes. Neo4j rejects that while a node has any other relationship.
// Slots: match_node, condition. Parameters: $keys, $max_edges, $keeps_nodes
UNWIND $keys AS key
{{match_node}}
WITH collect(n) AS nodes
WITH nodes, COLLECT {
  UNWIND nodes AS n
  MATCH (n)-[r]-(m)
  WHERE {{condition}}
  RETURN DISTINCT r LIMIT $max_edges
} AS edges
WITH nodes, edges, size(edges) < $max_edges AS is_complete
FOREACH (r IN edges | DELETE r)
FOREACH (n IN CASE WHEN is_complete AND NOT $keeps_nodes THEN nodes ELSE [] END | DELETE n)
RETURN is_complete
