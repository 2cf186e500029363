// Creates nodes.
// Slots: label, columns. Parameters: $frame, with one row per node
COPY {{label}}({{columns}}) FROM $frame
