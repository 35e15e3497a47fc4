"""Results out: terminal, JSON, HTML and plots. Private."""
