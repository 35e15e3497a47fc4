"""The models that can be audited. Each refits itself on any subset of its rows."""
