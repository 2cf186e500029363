// Creates the node of one popularity level. Level 1 is the least popular.
// Parameters: $dataset, $key, $level, $above (exclusive lower bound), $upto (inclusive upper bound)
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= 0 AND i.popularity > $above AND i.popularity <= $upto
WITH min(i.popularity) AS low, max(i.popularity) AS high
CREATE (:Popularity {key: $key, dataset: $dataset, hash: $level, level: $level, low: low, high: high})
