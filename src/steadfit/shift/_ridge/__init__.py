"""Importance-weighted kernel ridge regression on arrays."""
