// Counts the interactions of all datasets.
MATCH ()-[r:INTERACTED]->()
RETURN count(*) AS interaction_count
