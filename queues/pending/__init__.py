"""The pending jobs, and the order in which they get a turn."""
