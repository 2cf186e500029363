// Creates an index for looking up a node by its key, or one page of a dataset by its hash range.
// Slots: index, label, properties
CREATE INDEX {{index}} IF NOT EXISTS FOR (n:{{label}}) ON ({{properties}})
