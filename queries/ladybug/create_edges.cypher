// Creates relationships.
// Slots: source, type, target, columns. Parameters: $frame, whose first two columns are keys
COPY {{type}}({{columns}}) FROM $frame (from='{{source}}', to='{{target}}')
