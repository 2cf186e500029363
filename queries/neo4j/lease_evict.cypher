// Terminates the transactions of a lease's former holder. Those of a suspended process still hold their locks.
// Parameters: $token
SHOW TRANSACTIONS YIELD transactionId AS transaction_id, metaData
WHERE metaData.tailgraph_lease = $token
TERMINATE TRANSACTIONS transaction_id YIELD message
RETURN message
