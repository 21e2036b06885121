"""Whose turn it is: quotas, fair share, backfill and preemption, over a planner that it is handed."""

from queues.spec import QueueSpec, ResourceFlavor

__all__ = ["QueueSpec", "ResourceFlavor"]
