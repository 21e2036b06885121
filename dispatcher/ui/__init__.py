"""A read-only live page of the fleet, on the Python API."""
