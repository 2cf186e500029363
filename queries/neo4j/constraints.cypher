// Lists the constraints that tailgraph did not create.
SHOW CONSTRAINTS YIELD name, type, labelsOrTypes, properties
WHERE NOT name STARTS WITH 'tailgraph_'
RETURN name, type, labelsOrTypes[0], properties
