"""`dispatcher demo`. Each line about a job is read from the hub, and a missed step is an error."""
