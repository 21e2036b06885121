"""Watches the hub's Queries, and writes each one's sealed answer."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Hashable
from contextlib import suppress
from functools import partial

from pydantic import ValidationError
from pydantic_core import to_json

from dispatcher.controllers.queries import dryrun, listings
from dispatcher.controllers.queries.context import QueryContext
from dispatcher.controllers.queries.doctor import MemberDoctor
from dispatcher.controllers.queries.lines import lines
from dispatcher.controllers.queries.logs import LogReader
from dispatcher.controllers.queries.node_health import node_reports
from dispatcher.controllers.queries.refusals import with_refusals
from dispatcher.controllers.queries.usage import usage
from dispatcher.kube.calls import MERGE_PATCH, Call
from dispatcher.kube.errors import ApiError, Forbidden, Invalid
from dispatcher.kube.informer import Informer
from dispatcher.kube.limiter import current_tenant
from dispatcher.kube.scheme import resource_of
from dispatcher.kube.supervision import Tasks
from dispatcher.query import objects, questions
from dispatcher.query.answers import Outlook
from dispatcher.query.objects import ANSWER_SECONDS, POLICY, Query, QuerySpec, Refused
from dispatcher.query.sealing import seal
from dispatcher.sharing import FairSlots
from dispatcher.streams.protocol import OFF_FOR_THE_HUB
from jobkinds.gang import Json

log = logging.getLogger(__name__)

_QUERIES = resource_of(Query)
_PROMPT_SECONDS = 0.5
_COLLECTION_SECONDS = 15
"""How long an answer waits for its asker, who deletes the Query on reading it."""
_MOST_AT_ONCE = 500
"""Shared out by namespace and question."""
_FEW = 8
_LARGEST_ANSWER = 2**20
"""Sealed. etcd takes 1.5 MiB at most."""


class QueryController:
    """Answers each Query in a task of its own, and deletes any whose asker never collects it."""

    def __init__(self, context: QueryContext) -> None:
        self._context, self._api = context, context.hub.api
        self._logs, self._doctor = LogReader(context), MemberDoctor(context)
        self._tasks = Tasks()
        self._slots = FairSlots[str](_MOST_AT_ONCE)
        self._unanswered: Counter[Hashable] = Counter()
        """By tenant."""

    async def run(self) -> None:
        queries = Informer(self._api, _QUERIES, Query.model_validate, self._on_query)
        await asyncio.gather(self._tasks.run(), queries.run())

    def _on_query(self, old: Query | None, new: Query | None) -> None:
        if new and not old:
            self._tasks.start(new.name, "the answering of a Query", partial(self._handle, new))
        elif old and not new:
            self._tasks.stop(old.name)

    async def _handle(self, query: Query) -> None:
        """Answers a Query, and deletes it later. The task is cancelled if the asker deletes it first."""
        current_tenant.set(tenant := (_scope_of(query.spec), query.spec.question))
        self._unanswered[tenant] += 1
        try:
            # A ValueError is a key that nothing can be sealed to.
            with suppress(ApiError, ValueError):
                if not query.status.answer:
                    await self._respond(query)
        finally:
            self._unanswered -= Counter([tenant])
        await asyncio.sleep(_COLLECTION_SECONDS)
        while True:
            with suppress(ApiError):
                return await self._api.delete(_QUERIES, query.name, uid=query.metadata.uid)
            await asyncio.sleep(_COLLECTION_SECONDS)

    async def _respond(self, query: Query) -> None:
        reply = asyncio.create_task(self._reply(query))
        try:
            if not (await asyncio.wait([reply], timeout=_PROMPT_SECONDS))[0]:
                await self._write(query, {"accepted": True})
            sealed = seal(to_json(await reply, by_alias=True, exclude_none=True), query.spec.public_key)
        finally:
            reply.cancel()
        if len(sealed) > _LARGEST_ANSWER:
            refusal = {"refusal": "the answer is too large for the hub to carry; ask for less"}
            sealed = seal(to_json(refusal), query.spec.public_key)
        await self._write(query, {"answer": sealed})

    async def _write(self, query: Query, status: Json) -> None:
        patch = {"metadata": {"uid": query.metadata.uid}, "status": status}
        call = Call("PATCH", _QUERIES.path(None, query.name, "status"), None, patch, MERGE_PATCH)
        # A busy controller must not look like one that is down, so its sign of life skips the line.
        flooding = self._unanswered[current_tenant.get()] > _FEW
        await self._api.send(call, exempt="accepted" in status and not flooding)

    async def _reply(self, query: Query) -> Json:
        spec = query.spec
        self._slots.request(query.name, current_tenant.get())
        try:
            if self._slots.grant() is None:
                message = "the controller has too many such questions from this namespace; try again shortly"
                raise Refused(message)
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._require_policy()
                answer = self._answer(query)
                return {"answer": await answer if isinstance(answer, Awaitable) else answer}
        except (Refused, ApiError) as error:
            return {"refusal": str(error)}
        except ValidationError:
            return {"refusal": "the controller can't read this question; use the same version as the hub"}
        except TimeoutError:
            return {"refusal": f"the controller found no answer within {ANSWER_SECONDS} s"}
        except Exception:
            log.exception("Answering `%s` failed", spec.question)
            return {"refusal": "the controller failed to answer; its log has the cause"}
        finally:
            self._slots.release(query.name)

    async def _require_policy(self) -> None:
        """The admission policy is all that authorises a question, so without it we answer nobody."""
        try:
            await self._api.create(_QUERIES, objects.forbidden_query(), dry_run=True)
        except (Forbidden, Invalid) as error:
            if POLICY in error.message:
                return
            raise
        raise Refused(f"the hub doesn't enforce the admission policy {POLICY}; run `dispatcher install`")

    async def _check(self, scope: str, question: questions.CheckQuestion) -> Outlook:
        outlook = await dryrun.check(self._context, scope, question)
        return await with_refusals(self._context, question, outlook)

    def _answer(self, query: Query) -> object:
        context, spec = self._context, query.spec
        scope, given = spec.namespace, spec.arguments
        match spec.question:
            case "check":
                return self._check(scope, questions.CheckQuestion.model_validate(given))
            case "why":
                return dryrun.why(context, scope, questions.WhyQuestion.model_validate(given))
            case "lines":
                return lines(context, scope)
            case "drain":
                return dryrun.drain(context, questions.DrainQuestion.model_validate(given))
            case "preview":
                return context.distribution.preview(scope, questions.PreviewQuestion.model_validate(given))
            case "logs":
                return self._logs.page(scope, questions.LogQuestion.model_validate(given))
            case "excerpts":
                return self._logs.excerpts(scope, questions.ExcerptsQuestion.model_validate(given))
            case "exec" | "port-forward":
                if context.streams is None:
                    raise Refused(OFF_FOR_THE_HUB)
                return context.streams.grant(query)
            case "get":
                return listings.objects(context, spec, questions.GetQuestion.model_validate(given))
            case "nodes":
                return listings.nodes(context)
            case "node-health":
                return node_reports(context, questions.NodesQuestion.model_validate(given))
            case "queues":
                return listings.queues(context)
            case "usage":
                return usage(context.usage, scope, questions.UsageQuestion.model_validate(given))
            case "doctor":
                return self._doctor.findings(questions.DoctorQuestion.model_validate(given))
        raise Refused(f"this controller doesn't know the question {spec.question!r}; upgrade it")


def _scope_of(spec: QuerySpec) -> str:
    """The namespace whose share a Query uses. Only one in which the asker's right was checked counts."""
    right = objects.RIGHTS.get(spec.question)
    return spec.namespace if right and right.namespaced else ""
