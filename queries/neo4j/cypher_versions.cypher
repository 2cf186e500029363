// Returns the Cypher versions that the server supports. Neo4j 5 returns no row.
CALL dbms.components() YIELD name, versions
WHERE name = 'Cypher'
UNWIND versions AS version
RETURN version
