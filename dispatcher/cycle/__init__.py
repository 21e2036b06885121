"""One scheduling cycle: the queues joined to the planner, for the controller and the simulator alike.

A Scheduler keeps nothing that can't be told to it again: after a restart, `set_queues`, `hold` and `want`
rebuild it. Every call is idempotent and cheap, and the work is done in `cycle`.
"""

from dispatcher.cycle.messages import (
    Admit,
    AnyTicket,
    Decision,
    FailedTicket,
    Grant,
    Holding,
    Place,
    PodTicket,
    QuotaTicket,
    Standing,
    Ticket,
    Wait,
)
from dispatcher.cycle.scheduler import Scheduler
from queues.model import Failed, Preempt
from queues.visibility import QueueReport

__all__ = [
    "Admit",
    "AnyTicket",
    "Decision",
    "Failed",
    "FailedTicket",
    "Grant",
    "Holding",
    "Place",
    "PodTicket",
    "Preempt",
    "QueueReport",
    "QuotaTicket",
    "Scheduler",
    "Standing",
    "Ticket",
    "Wait",
]
