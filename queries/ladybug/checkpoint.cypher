// Moves the commits of the write-ahead log into the database file.
CHECKPOINT
