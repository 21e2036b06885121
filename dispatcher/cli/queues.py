"""`queues`: the quota tree."""

from collections.abc import Iterator

from dispatcher.api.queue import FleetQueue
from dispatcher.cli.session import Session
from dispatcher.cli.text import Table, resource_order, say
from dispatcher.client import DispatcherError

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


def in_tree_order(found: list[FleetQueue]) -> list[tuple[int, FleetQueue]]:
    """With each one's depth. One whose parent is missing, or that is in a cycle, is shown as a root."""
    names = {queue.name for queue in found}
    by_name = sorted(found, key=lambda queue: queue.name)
    children: dict[str | None, list[FleetQueue]] = {}
    for queue in by_name:
        children.setdefault(queue.spec.parent if queue.spec.parent in names else None, []).append(queue)
    ordered: dict[str, tuple[int, FleetQueue]] = {}
    pending = [(0, queue) for queue in reversed([*children.get(None, ()), *by_name])]
    while pending:
        depth, queue = pending.pop()
        if queue.name not in ordered:
            ordered[queue.name] = depth, queue
            pending += [(depth + 1, child) for child in reversed(children.get(queue.name, ()))]
    return list(ordered.values())


def _rows(queue: FleetQueue, depth: int, wide: bool) -> Iterator[tuple[object, ...]]:
    """One for each resource that has a quota, or that is a device in use."""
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
