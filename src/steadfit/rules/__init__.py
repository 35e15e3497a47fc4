"""Which linear law holds where."""
