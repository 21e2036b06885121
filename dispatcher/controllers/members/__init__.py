"""The connection to each member, and the caches of what it holds."""
