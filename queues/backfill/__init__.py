"""Keeps room for a blocked job, and lets others pass only if they won't delay it."""
