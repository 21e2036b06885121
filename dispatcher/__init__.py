"""Dispatches AI batch jobs from a hub cluster to its members."""
