// Reads one page of nodes. Bolt returns collected columns over ten times as fast as rows.
// Slots: label, columns. Parameters: $dataset, $low, $high (the page's hash range, without $high)
MATCH (n:{{label}})
WHERE n.dataset = $dataset AND n.hash >= $low AND n.hash < $high
RETURN {{columns}}
