"""Execute one trial of a study."""
