// Lists the online range indexes on nodes. A constraint's index has the constraint's name.
SHOW INDEXES YIELD name, state, type, entityType, labelsOrTypes, properties
WHERE state = 'ONLINE' AND type = 'RANGE' AND entityType = 'NODE'
RETURN name, labelsOrTypes[0], properties
