// Counts the node and relationship tables.
CALL show_tables() RETURN count(*)
