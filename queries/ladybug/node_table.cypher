// Creates the table of one label.
// Slots: label, columns
CREATE NODE TABLE IF NOT EXISTS {{label}}({{columns}}, PRIMARY KEY (key))
