// Prevents two hosts from creating the same Dataset node. Nodes that lack one of the three properties are exempt.
CREATE CONSTRAINT tailgraph_dataset IF NOT EXISTS FOR (n:Dataset) REQUIRE (n.key, n.dataset, n.hash) IS UNIQUE
