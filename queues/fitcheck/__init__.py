"""Checks whether a job could start: within its quota, on real nodes, and clear of reservations."""
