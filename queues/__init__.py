"""Whose turn it is: quotas, fair share, backfill and preemption, over a planner that it is handed."""

from queues.quota.spec import Flavor, QueueSpec

__all__ = ["Flavor", "QueueSpec"]
