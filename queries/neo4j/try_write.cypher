// Tests the user's privileges to create and delete. The caller rolls the transaction back.
CREATE (d:Dataset)-[r:RELATED]->(d)
DELETE r, d
