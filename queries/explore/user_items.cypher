// Returns the items that a user interacted with or that the user's dialogues mention, the most popular first.
// Disliked items are left out.
// Parameters: $key
MATCH (u:User {key: $key})
WITH u
MATCH (u)-[:INTERACTED|HAD|HAS_MESSAGE|MENTIONS*1..3]->(i:Item)
WITH DISTINCT u, i
WHERE NOT EXISTS { MATCH (u)-[r:INTERACTED]->(i) WHERE r.weight <= 0 }
RETURN i.key, i.id, i.name, 1, i.popularity ORDER BY i.popularity DESC, i.hash
