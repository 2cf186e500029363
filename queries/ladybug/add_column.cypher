// Adds a column to the table of one label. It is null in the existing rows.
// Slots: label, column
ALTER TABLE {{label}} ADD {{column}}
