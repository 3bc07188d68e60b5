"""Scripts that run in a peer library's own environment. They do not import rljax."""
