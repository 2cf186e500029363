"""Parse a user's message into titles, topics, references and a dialogue act. Only serving uses this package."""
