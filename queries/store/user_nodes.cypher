// Returns the key of each of a user's dialogues with the keys of its messages, or one row of nulls if there is none.
// It returns no row for an unknown user.
// Parameters: $key
MATCH (u:User {key: $key})
OPTIONAL MATCH (u)-[:HAD]->(d:Dialogue)
OPTIONAL MATCH (d)-[:HAS_MESSAGE]->(m:Message)
RETURN d.key, m.key
