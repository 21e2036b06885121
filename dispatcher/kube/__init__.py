"""Talks to Kubernetes: clients, informers, the work queue, supervised tasks and leader election."""
