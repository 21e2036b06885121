"""`queues`: the quota tree."""

from collections.abc import Iterator

from dispatcher.api.queue import FleetQueue
from dispatcher.cli.session import Session
from dispatcher.cli.text import Table, resource_order, say
from dispatcher.client import DispatcherError
from dispatcher.client.fleet import in_tree_order

_DEEPEST_INDENT = 20


def queues(session: Session) -> None:
    """Show the tree of queues, with use, guarantees, borrowing and waiting jobs."""
    try:
        found = session.fleet.live_queues()
    except DispatcherError as error:
        found = session.fleet.queues()
        say(f"warning: this is the last that was recorded: {error}", err=True)
    if session.emit(found):
        return
    extra = ("WEIGHT", "NAMESPACES") if session.wide else ()
    Table("QUEUE", "RUNNING", "WAITING", "RESOURCE", "USED", "GUARANTEED", "BORROWED", "LIMIT", *extra).print(
        row for depth, queue in in_tree_order(found) for row in _rows(queue, depth, session.wide)
    )
    for queue in found:
        for condition in queue.status.conditions:
            if condition.status == "False":
                say(f"warning: {queue.name}: {condition.message}", err=True)


def _rows(queue: FleetQueue, depth: int, wide: bool) -> Iterator[tuple[object, ...]]:
    """A row for each resource that has a quota, or that is a device in use."""
    spec, status = queue.spec, queue.status
    in_use = [name for name in status.used if wide or "/" in name]
    resources = sorted({*spec.guaranteed, *spec.limit, *in_use}, key=resource_order)
    running = status.running if spec.max_running is None else f"{status.running}/{spec.max_running}"
    head: tuple[object, ...] = ("  " * min(depth, _DEEPEST_INDENT) + queue.name, running, status.waiting)
    namespaces = "all" if spec.namespaces is None else ",".join(spec.namespaces)
    tail: tuple[str, ...] = (f"{spec.weight:g}", namespaces) if wide else ()
    for name in resources or [""]:
        quota = (spec.guaranteed.get(name), status.borrowed.get(name), spec.limit.get(name))
        yield *head, name, status.used.get(name, 0) if name else None, *quota, *tail
        head, tail = (" ",) * len(head), ()
