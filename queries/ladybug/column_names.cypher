// Lists the columns of the table of one label.
// Slots: label
CALL table_info('{{label}}') RETURN name
