// Returns one page's term of a sum over the whole dataset, which is 0 only if all of its data conforms to the schema.
// The sum counts the other labels and properties of nodes, and both ends of each relationship on the dataset's nodes,
// less two for each relationship within the dataset that satisfies `condition`.
// `coalesce` hides the condition from the planner, which would otherwise scan an index for `m` for each node.
// Slots: label, condition. Parameters: $dataset, $low, $high, $properties (the schema's)
MATCH (n:{{label}})
WHERE n.dataset = $dataset AND n.hash >= $low AND n.hash < $high
RETURN sum(
  size(labels(n)) - 1 + size([name IN keys(n) WHERE NOT name IN $properties])
  + COUNT { (n)-->() } + COUNT { (n)<--() }
  - 2 * COUNT { (n)-[r]->(m) WHERE coalesce(({{condition}}) AND m.dataset = $dataset AND m.hash >= 0, false) }
)
