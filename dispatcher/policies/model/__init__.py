"""Policies in the one form that every dialect compiles to, and their bindings."""
