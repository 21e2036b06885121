"""The tree of queues, and what each is charged."""
