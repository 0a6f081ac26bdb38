"""Settings: what they are, where their values come from, and which combinations can run."""
