"""Search of a catalogue by meaning."""
