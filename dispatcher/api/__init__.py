"""The objects that we keep on the hub."""
