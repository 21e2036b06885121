"""Placement and override policies. Each dialect compiles to one spec, and nothing after that knows it."""
