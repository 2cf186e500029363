// Creates the table of one relationship type, with every pair of labels that it connects.
// Slots: type, columns
CREATE REL TABLE IF NOT EXISTS {{type}}({{columns}})
