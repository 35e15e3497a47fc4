"""Which rows carry an estimate."""
