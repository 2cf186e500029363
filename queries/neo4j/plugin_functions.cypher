// Returns the names of the functions that plug-ins define for one Cypher version.
// Slots: options, such as CYPHER 25
{{options}} SHOW USER DEFINED FUNCTIONS YIELD name
