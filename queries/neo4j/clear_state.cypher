// Removes the Dataset node's state, so that releasing the lease deletes the node.
// Parameters: $dataset
MATCH (d:Dataset {key: $dataset + ':Dataset', dataset: $dataset, hash: 0})
REMOVE d.state
