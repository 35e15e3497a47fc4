"""What several methods share. Private."""
