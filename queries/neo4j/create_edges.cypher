// Creates relationships and returns their count, because a row with a missing endpoint is skipped without an error.
// Slots: match_endpoints, type, properties
{{match_endpoints}}
CREATE (s)-[:{{type}} { {{properties}} }]->(t)
RETURN count(*)
