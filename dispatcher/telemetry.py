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
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import Observation
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from prometheus_client import REGISTRY, CollectorRegistry

from dispatcher.api.base import timestamp
from dispatcher.api.dispatch import Dispatch, Entry, Phase
from dispatcher.api.enums import Cause, HistoryEvent
from dispatcher.api.placement import Placement
from dispatcher.kube.errors import ApiError
from dispatcher.kube.health import Failure
from dispatcher.lifecycle.dispatch_object import kind_name_of
from dispatcher.lifecycle.placements import plan_of

Readings = Mapping[str, Iterable[tuple[float, Mapping[str, str]]]]


class Metric(NamedTuple):
    labels: str
    description: str


# Labels name what admins make, such as queues and members, and never a job. Those of usage are capped.
GAUGES = {
    "jobs": Metric("queue phase", "Unfinished jobs"),
    "queue_oldest_wait_seconds": Metric("queue", "How long the queue's longest-waiting job has waited"),
    "oldest_failover_seconds": Metric("", "The longest that a disrupted job has been waiting to run again"),
    "queue_used": Metric("queue resource", "What a queue's jobs hold, in cores, bytes or devices"),
    "member_ready": Metric("cluster reason", "1 while a member answers, with the reason otherwise"),
    "member_silent_seconds": Metric("cluster", "How long a member has not answered"),
    "member_maintenance": Metric("cluster", "1 while a member is cordoned, draining or on hold"),
    "member_capacity": Metric("cluster resource", "What a member's nodes can hold"),
    "member_free": Metric("cluster resource", "What is free on a member's nodes"),
    "member_orphans": Metric("cluster", "Running copies of ours that no Dispatch accounts for"),
    "member_nodes": Metric("cluster state", "Nodes that are faulty, rested, cordoned on the hub, or suspect"),
    "member_signal_waves": Metric("cluster", "Signals that move no job, being on much of the member at once"),
    "hub_suspect": Metric("", "1 while silence moves no job, because it may be the hub's own"),
    "failing": Metric(
        "cluster scope", "Tasks that are down, kinds that can't be watched, and skipped objects"
    ),
    "usage_unsaved": Metric("", "1 while the ledger of usage can't be read or stored"),
    "streams": Metric("", "Open streams of `exec` and `port-forward`"),
    "leader": Metric("", "1 in the process that dispatches, 0 in a standby"),
}
# Read from the ledger, so they go on from where an earlier controller left them.
_USAGE_LABELS = "queue namespace user cluster flavor"
_USAGE_COUNTERS = {
    "usage_gpu_hours": Metric(_USAGE_LABELS, "The GPU-hours of `dispatcher usage`"),
    "usage_lost_gpu_hours": Metric(_USAGE_LABELS, "Those of attempts that were interrupted"),
    "usage_cost": Metric(_USAGE_LABELS, "Their cost, where they had a price"),
}
COUNTERS = {
    **_USAGE_COUNTERS,
    "jobs_finished": Metric(
        "queue result", "Jobs that ended. One that a late signal reopens counts once, as Failed"
    ),
    "disruptions": Metric("cluster cause", "Attempts that had to move"),
    "preemptions": Metric("queue", "Jobs stopped for another's sake"),
    "reservation_failures": Metric("cluster cause", "Reservations given up"),
    "gpu_hours_lost": Metric("cause", "GPUs times the hours from a disruption to running again"),
    "api_errors": Metric("cluster code", "Failed calls, by HTTP status; 0 is no answer"),
    "failures": Metric("cluster scope", "Crashes of a task, and failures to read or handle an object"),
}
HISTOGRAMS = {
    "queue_wait_seconds": Metric("queue", "From a job's arrival, or its resumption, to its first placement"),
    "start_seconds": Metric("cluster", "From a placement to all of its pods running"),
    "failover_seconds": Metric("cause", "From a disruption to running again"),
    "cycle_seconds": Metric("", "One scheduling cycle"),
}
PREFIX = "fleet_dispatcher_"
_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600)
# Absence, a lost race, an old version and admission's verdict on a dry run are answers that we ask for.
_EXPECTED_STATUSES = (404, 409, 410)
_VERDICTS = ("violates PodSecurity", "ValidatingAdmissionPolicy 'fleet-dispatcher-")

current_job: ContextVar[Dispatch | None] = ContextVar("current_job", default=None)


class Telemetry:
    """The controller's Prometheus metrics and, if an endpoint is set, its OTLP traces."""

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        self.readings: Readings = {}
        """Replaced whole, never changed, because a scrape reads it."""
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "fleet-dispatcher")})
        reader = PrometheusMetricReader(scope_info_enabled=False, registry=registry)
        self._meters = MeterProvider([reader], resource)
        meter = self._meters.get_meter("dispatcher")
        for name, gauge in GAUGES.items():
            meter.create_observable_gauge(PREFIX + name, [self._reader(name)], description=gauge.description)
        for name, total in _USAGE_COUNTERS.items():
            meter.create_observable_counter(
                PREFIX + name, [self._reader(name)], description=total.description
            )
        self._counters = {
            name: meter.create_counter(PREFIX + name, description=metric.description)
            for name, metric in COUNTERS.items()
            if name not in _USAGE_COUNTERS
        }
        self._histograms = {
            name: meter.create_histogram(
                PREFIX + name, description=metric.description, explicit_bucket_boundaries_advisory=_SECONDS
            )
            for name, metric in HISTOGRAMS.items()
        }
        self.cycle_took = self._histograms["cycle_seconds"].record
        self._traces = _Traces(resource) if _exports_traces() else None

    def api_error(self, cluster: str, error: ApiError) -> None:
        if error.status not in _EXPECTED_STATUSES and not any(each in error.message for each in _VERDICTS):
            self._counters["api_errors"].add(1, {"cluster": cluster, "code": str(error.status)})

    def failed(self, cluster: str, failure: Failure) -> None:
        self._counters["failures"].add(1, {"cluster": cluster, "scope": failure.scope.value})

    def record(self, dispatch: Dispatch, entry: Entry, previous: Entry | None) -> None:
        """Counts and traces one entry of a job's history. Call it once, after the entry is stored."""
        status, placement = dispatch.status, dispatch.status.placement
        on_member = {"cluster": entry.cluster or "", "cause": entry.cause or ""}
        match entry.event:
            case HistoryEvent.DISPATCHED if placement and entry.attempt == 1:
                waited = max(0, placement.placed_at - status.waiting_since)
                self._histograms["queue_wait_seconds"].record(waited, {"queue": status.queue})
            case HistoryEvent.RUNNING if placement:
                self._record_start(dispatch, placement, entry)
            case HistoryEvent.DISRUPTED:
                self._counters["disruptions"].add(1, on_member)
            case HistoryEvent.LEAVING if entry.cause == Cause.QUEUE_PREEMPTED:
                self._counters["preemptions"].add(1, {"queue": status.queue})
            case HistoryEvent.RESERVATION_FAILED:
                self._counters["reservation_failures"].add(1, on_member)
            case HistoryEvent.SUCCEEDED | HistoryEvent.FAILED if not _was_reopened(dispatch):
                self._counters["jobs_finished"].add(1, {"queue": status.queue, "result": entry.event})
        if self._traces and previous:
            self._traces.record_span(dispatch, previous, entry.at)
        if entry.event in (HistoryEvent.SUCCEEDED, HistoryEvent.FAILED):
            self.close_trace(dispatch, entry.at)

    def close_trace(self, dispatch: Dispatch, at: float) -> None:
        if self._traces and dispatch.status.history:
            if not dispatch.status.phase.finished:
                self._traces.record_span(dispatch, dispatch.status.history[-1], at)
            self._traces.record_root(dispatch, at)

    def shutdown(self) -> None:
        self._meters.shutdown()
        if self._traces:
            self._traces.provider.shutdown()

    def _record_start(self, dispatch: Dispatch, placement: Placement, entry: Entry) -> None:
        seconds = max(0, entry.at - placement.placed_at)
        self._histograms["start_seconds"].record(seconds, {"cluster": placement.cluster})
        if entry.lost_seconds is not None:
            moves = HistoryEvent.DISRUPTED, HistoryEvent.LEAVING, HistoryEvent.CLEARED
            causes = (each.cause for each in reversed(dispatch.status.history) if each.event in moves)
            cause = {"cause": next(causes, None) or ""}
            gpus = sum(n for name, n in plan_of(placement).requests.items() if name.endswith("/gpu"))
            self._histograms["failover_seconds"].record(max(0, entry.lost_seconds), cause)
            self._counters["gpu_hours_lost"].add(gpus * max(0, entry.lost_seconds) / 3600, cause)

    def _reader(self, name: str) -> Callable[[object], list[Observation]]:
        return lambda _: [Observation(value, labels) for value, labels in self.readings.get(name, ())]


class _Traces(RandomIdGenerator):
    """A root span for the job's whole life, and a child for the time after each entry of its history."""

    def __init__(self, resource: Resource) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        # A sampler could keep a job's stretches and drop its root, which ends days later.
        self.provider = TracerProvider(ALWAYS_ON, resource, id_generator=self)
        # A killed process loses what it has batched, so batches are short.
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=500))
        self._tracer = self.provider.get_tracer("dispatcher")
        self._root: trace.SpanContext | None = None

    def generate_trace_id(self) -> int:
        return self._root.trace_id if self._root else super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self._root.span_id if self._root else super().generate_span_id()

    def record_span(self, dispatch: Dispatch, entry: Entry, until: float) -> None:
        parent = trace.set_span_in_context(trace.NonRecordingSpan(_root_of(dispatch)))
        details = entry.model_dump(include={"attempt", "cluster", "cause", "message"}, exclude_none=True)
        span = self._tracer.start_span(entry.event, parent, attributes=details, start_time=_nanos(entry.at))
        span.end(_nanos(until))

    def record_root(self, dispatch: Dispatch, until: float) -> None:
        job, status = dispatch.spec.job, dispatch.status
        details = {"k8s.namespace.name": dispatch.key[0], "job": job.name, "queue": status.queue}
        self._root = _root_of(dispatch)
        span = self._tracer.start_span(
            kind_name_of(dispatch), attributes=details, start_time=_nanos(status.history[0].at)
        )
        self._root = None
        span.set_attributes({"phase": status.phase.value, "attempts": status.attempt})
        if status.phase is Phase.FAILED:
            span.set_status(trace.StatusCode.ERROR, status.reason_code)
        span.end(_nanos(until))


def _was_reopened(dispatch: Dispatch) -> bool:
    """A job that a late signal took back from Failed was counted then, and no counter can take that back."""
    ends = HistoryEvent.SUCCEEDED, HistoryEvent.FAILED
    return sum(each.event in ends for each in dispatch.status.history) > 1


def _nanos(seconds: float) -> int:
    return int(seconds * 1e9)


def _root_of(dispatch: Dispatch) -> trace.SpanContext:
    number = uuid.UUID(dispatch.spec.job.uid).int
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(number, number >> 64, is_remote=True, trace_flags=sampled)


def _exports_traces() -> bool:
    endpoint = any(map(os.environ.get, ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")))
    return endpoint and os.environ.get("OTEL_TRACES_EXPORTER") != "none"


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": timestamp(record.created, "milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        if dispatch := current_job.get():
            line |= {"job": "/".join(dispatch.key), "trace_id": dispatch.spec.job.uid.replace("-", "")}
            line |= dispatch.status.model_dump(include={"attempt", "cluster"}, exclude_none=True)
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("dispatcher").setLevel(logging.INFO)
