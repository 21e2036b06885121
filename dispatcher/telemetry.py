"""Metrics, one trace a job, and logs that name the job.

A job's trace is drawn from its history, with its UID as the trace's id, so it continues across restarts.
"""

import json
import logging
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar

from opentelemetry import trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from dispatcher.api.base import timestamp
from dispatcher.api.dispatch import Dispatch, Entry, Placement
from dispatcher.kube.errors import ApiError

Readings = Mapping[str, Iterable[tuple[float, Mapping[str, str]]]]

GAUGES = {
    "jobs": "Unfinished jobs, by queue and phase",
    "queue_oldest_wait_seconds": "How long the queue's longest-waiting job has waited",
    "queue_used": "What a queue's jobs hold, in cores, bytes or devices",
    "member_ready": "1 while a member takes work, with the reason otherwise",
    "member_silent_seconds": "How long a member has not answered",
    "member_capacity": "What a member's nodes can hold, in cores, bytes or devices",
    "member_free": "What is free on a member's nodes, in cores, bytes or devices",
    "member_orphans": "Running copies of ours that no Dispatch accounts for",
    "hub_suspect": "1 while silence moves no job, because it may be the hub's own",
    "leader": "1 in the process that dispatches",
}
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600)
_PREFIX = "fleet_dispatcher_"

current_job: ContextVar[Dispatch | None] = ContextVar("current_job", default=None)


class Telemetry:
    def __init__(self) -> None:
        self.readings: Readings = {}
        """Replaced whole, never changed, because a scrape reads it."""
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "fleet-dispatcher")})
        self._meters = MeterProvider([PrometheusMetricReader()], resource)
        meter = self._meters.get_meter("dispatcher")
        for name, description in GAUGES.items():
            meter.create_observable_gauge(_PREFIX + name, [self._reader(name)], description=description)

        def counter(name: str, description: str) -> Callable[..., None]:
            return meter.create_counter(_PREFIX + name, description=description).add

        def seconds(name: str, description: str) -> Callable[..., None]:
            histogram = meter.create_histogram(
                f"{_PREFIX}{name}_seconds",
                description=description,
                explicit_bucket_boundaries_advisory=_SECONDS,
            )
            return histogram.record

        self._finished = counter("jobs_finished", "Jobs that ended, by queue and result")
        self._disrupted = counter("disruptions", "Attempts that had to move, by member and cause")
        self._preempted = counter("preemptions", "Jobs stopped for another's sake, by queue")
        self._unreserved = counter("reservation_failures", "Reservations given up, by member and cause")
        self._gpu_lost = counter(
            "gpu_hours_lost", "GPU-hours between disruptions and running again, by cause"
        )
        self._api_errors = counter("api_errors", "Failed calls, by cluster and HTTP status; 0 is no answer")
        self._waited = seconds("queue_wait", "From arrival to the first placement, by queue")
        self._started = seconds("start", "From a placement to all of its pods running, by member")
        self._recovered = seconds("failover", "From a disruption to running again, by cause")
        self.cycle_took = seconds("cycle", "One scheduling cycle")
        self._traces = _Traces(resource) if _exports_traces() else None

    def api_error(self, cluster: str, error: ApiError) -> None:
        # Absence and a lost race are answers that we ask for.
        if error.status not in (404, 409):
            self._api_errors(1, {"cluster": cluster, "code": str(error.status)})

    def record(self, dispatch: Dispatch, entry: Entry, previous: Entry | None) -> None:
        """Called once for each entry of a history, after it is stored."""
        status, placement = dispatch.status, dispatch.status.placement
        on_member = {"cluster": entry.cluster or "", "cause": entry.cause or ""}
        match entry.event:
            case "Dispatched" if placement and entry.attempt == 1:
                self._waited(max(0, placement.placed_at - status.history[0].at), {"queue": status.queue})
            case "Running" if placement:
                self._record_start(dispatch, placement, entry)
            case "Disrupted":
                self._disrupted(1, on_member)
            case "Leaving" if entry.cause == "QueuePreempted":
                self._preempted(1, {"queue": status.queue})
            case "ReservationFailed":
                self._unreserved(1, on_member)
            case "Succeeded" | "Failed":
                self._finished(1, {"queue": status.queue, "result": entry.event})
        if self._traces and previous:
            self._traces.stretch(dispatch, previous, entry.at)
        if entry.event in ("Succeeded", "Failed"):
            self.close_trace(dispatch, entry.at)

    def close_trace(self, dispatch: Dispatch, at: float) -> None:
        if self._traces and dispatch.status.history:
            self._traces.whole(dispatch, at)

    def shutdown(self) -> None:
        self._meters.shutdown()
        if self._traces:
            self._traces.provider.shutdown()

    def _record_start(self, dispatch: Dispatch, placement: Placement, entry: Entry) -> None:
        self._started(max(0, entry.at - placement.placed_at), {"cluster": placement.cluster})
        if entry.lost_seconds is not None:
            departures = (
                each for each in reversed(dispatch.status.history) if each.event in ("Disrupted", "Leaving")
            )
            cause = {"cause": next((each.cause or "" for each in departures), "")}
            gpus = sum(
                amount * role.count
                for role in placement.roles
                for name, amount in role.requests.items()
                if "gpu" in name
            )
            self._recovered(max(0, entry.lost_seconds), cause)
            self._gpu_lost(gpus * max(0, entry.lost_seconds) / 3600, cause)

    def _reader(self, name: str) -> Callable[[object], list[Observation]]:
        return lambda _: [Observation(value, labels) for value, labels in self.readings.get(name, ())]


class _Traces(RandomIdGenerator):
    """A root span for the job's whole life, and a child for the stretch after each entry of its history."""

    def __init__(self, resource: Resource) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        self.provider = TracerProvider(resource=resource, id_generator=self)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self.provider.get_tracer("dispatcher")
        self._root: trace.SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self._root.trace_id if self._root else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self._root.span_id if self._root else super().generate_span_id()

    def stretch(self, dispatch: Dispatch, entry: Entry, until: float) -> None:
        parent = trace.set_span_in_context(trace.NonRecordingSpan(_root_of(dispatch)))
        details = {"attempt": str(entry.attempt), "cluster": entry.cluster or "", "cause": entry.cause or ""}
        span = self._tracer.start_span(
            entry.event, parent, attributes=details, start_time=int(entry.at * 1e9)
        )
        span.end(int(until * 1e9))

    def whole(self, dispatch: Dispatch, until: float) -> None:
        job, status = dispatch.spec.job, dispatch.status
        details = {"k8s.namespace.name": dispatch.key[0], "job": job.name, "queue": status.queue}
        self._root = _root_of(dispatch)
        span = self._tracer.start_span(
            job.kind, attributes=details, start_time=int(status.history[0].at * 1e9)
        )
        self._root = None
        span.set_attributes({"phase": status.phase.value, "attempts": status.attempt})
        if status.phase == "Failed":
            span.set_status(trace.StatusCode.ERROR, status.reason_code)
        span.end(int(until * 1e9))


def _root_of(dispatch: Dispatch) -> trace.SpanContext:
    number = uuid.UUID(dispatch.spec.job.uid).int
    return trace.SpanContext(
        number, number >> 64, is_remote=True, trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED)
    )


def _exports_traces() -> bool:
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get(
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
    )
    return bool(endpoint) and os.environ.get("OTEL_TRACES_EXPORTER") != "none"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": timestamp(record.created, "milliseconds"), "level": record.levelname.lower()}
        line["message"] = record.getMessage()
        if dispatch := current_job.get():
            line |= {"job": "/".join(dispatch.key), "trace_id": dispatch.spec.job.uid.replace("-", "")}
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dispatcher").setLevel(logging.INFO)
