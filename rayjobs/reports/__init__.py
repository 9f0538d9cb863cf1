"""Pages and pictures. Each is drawn from plain summaries, never from a person's data."""
