"""The hub's queues, and the loop that runs the scheduling cycle."""
