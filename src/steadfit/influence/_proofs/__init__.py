"""Proofs that no smaller set overturns a result."""
