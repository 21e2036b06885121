"""The scheduling cycle: the queues joined to the planner, for the controller and the simulator alike."""

from dispatcher.cycle.adapter import resized
from dispatcher.cycle.scheduler import Grant, Scheduler, workload_of

__all__ = ["Grant", "Scheduler", "resized", "workload_of"]
