// Waits up to 300 s until all indexes are online.
CALL db.awaitIndexes(300)
