"""Whom a classifier fails, and a head that does not."""
