"""Searches for small overturning sets. Every set that they return has been refitted."""
