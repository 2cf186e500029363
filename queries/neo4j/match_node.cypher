// A fragment that binds `n` to the node whose key is the variable `key`, ignoring foreign nodes with the same key.
// Slots: label
MATCH (n:{{label}} {key: key})
USING INDEX n:{{label}}(key)
WHERE key STARTS WITH n.dataset + ':' AND n.hash IS NOT NULL
