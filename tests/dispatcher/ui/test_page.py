"""The server and the page, on more and stranger data than a sandbox would give."""

import threading
import time
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect

from dispatcher.api.dispatch import Entry, Reason
from dispatcher.api.member import MemberCluster
from dispatcher.api.queue import FleetQueue
from dispatcher.client.jobs import Explanation, JobStatus
from dispatcher.errors import JobNotFound
from dispatcher.query.answers import NodeGpus
from dispatcher.ui.server import PageServer
from dispatcher.ui.views import JobTable, member_views, queue_views
from tests.browser import browser_page

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=\"document.title='run'\"></script>&amp;#?'\\"
LONG = "w" * 253


def queue(name, parent=None, **status):
    return FleetQueue(metadata={"name": name}, spec={"parent": parent, "limit": {"cpu": "8"}}, status=status)


def member(name, reason="Connected"):
    ready = {"type": "Ready", "status": "True", "reason": reason, "message": MARKUP, "lastTransitionTime": 0}
    return MemberCluster(
        metadata={"name": name}, spec={"secretRef": {"name": "s"}}, status={"conditions": [ready]}
    )


class Recorded:
    def __init__(self):
        self.jobs = JobTable()
        self.odd = JobStatus(
            kind="Job", name=MARKUP, namespace=LONG, queue=MARKUP, phase="Recovering", reason=MARKUP
        )

    def fleet(self):
        node = NodeGpus(cluster="east", name=MARKUP, total=8, used=3, reserved=4, state="Ready", zone=MARKUP)
        nodes = [node, node.replace(state="Reclaiming"), node.replace(cluster=LONG, total=10**6)]
        nodes += [node.replace(cluster="large", name=f"node-{index}") for index in range(1000)]
        members = member("east"), member("large"), member(LONG, "Unreachable")
        return {
            "hub": MARKUP,
            "scope": "all namespaces",
            "members": member_views(members, nodes, 0),
            "queues": queue_views([queue("all"), queue("odd", "all"), queue("even"), queue(MARKUP)]),
            "notes": [MARKUP],
        }

    def job(self, job):
        if job.name != MARKUP:
            raise JobNotFound(f"there is no job {job.name}")
        story = [
            (1, "Queued"),
            (1, "Running"),
            (1, "Disrupted"),
            (1, "Stopped"),
            (2, "Running"),
            (2, "constructor"),
        ]
        texts = dict.fromkeys(("message", "cluster", "cause", "log"), MARKUP)
        history = [
            Entry(at=time.time() - 100 + index, event=event, attempt=attempt, **texts).to_json()
            for index, (attempt, event) in enumerate(story)
        ]
        obstacle = Reason(code="Odd", message=MARKUP, remedy=MARKUP, cluster=MARKUP)
        return Explanation(**dict(self.odd), obstacles=(obstacle,)).to_json() | {"history": history}


@pytest.fixture
def server():
    with PageServer(Recorded()) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("method", "host", "path", "status"),
    [
        ("GET", "127.0.0.1:9", "{root}", 200),
        ("GET", "localhost", "{root}jobs", 200),
        ("GET", "other.example", "{root}jobs", 403),
        ("GET", "localhost.other.example", "{root}", 403),
        ("GET", "", "{root}", 403),
        ("GET", "localhost", "/jobs", 403),
        ("GET", "localhost", "{root}../server.py", 404),
        ("GET", "localhost", "{root}job?name=a", 404),
        ("POST", "localhost", "{root}jobs", 501),
    ],
)
def test_only_reads_of_the_printed_address_are_served(server, method, host, path, status):
    connection = HTTPConnection(*server.server_address)
    connection.request(method, path.format(root=server.root), headers={"Host": host})
    assert connection.getresponse().status == status
    connection.close()


def test_the_tree_shows_every_queue_once_whatever_its_parent():
    parents = {"b": "root", "root": None, "a": "root", "a1": "a", "stray": "missing", "x": "y", "y": "x"}
    views = queue_views(queue(name, parent) for name, parent in parents.items())
    assert ["-" * each["depth"] + each["name"] for each in views] == [
        "root",
        "-a",
        "--a1",
        "-b",
        "stray",
        "x",
        "-y",
    ]


def test_five_thousand_jobs_and_hostile_text(server):
    source = server.source
    for index in range(4999):
        fields = {"name": f"sweep-{index}", "queue": ("even", "odd")[index % 2], "created": 1 + index}
        source.jobs.update(JobStatus(kind="TFJob", namespace="team", **fields))
    source.jobs.update(source.odd)

    with browser_page() as page:
        rows, count = page.locator("a.row"), page.locator("#count")
        page.goto(server.url)
        expect(count).to_have_text("5,000 jobs")
        assert rows.count() < 40
        east = page.locator(".member").first
        expect(east).to_contain_text("1 of 16 GPUs free")
        uses = {use: east.locator(f"i.{use}").count() for use in ("used", "reserved", "free", "reclaiming")}
        assert uses == {"used": 3, "reserved": 4, "free": 1, "reclaiming": 8}

        rows.first.click()
        expect(page.locator("#detail h2")).to_have_text(MARKUP)
        expect(page.locator(".lane")).to_have_count(2)
        for place in ("#hub", "#notes", "#members", "#queues", "#rows", ".obstacles", ".lane", "pre"):
            expect(page.locator(place).first).to_contain_text(MARKUP)
        assert (page.title(), page.locator("img").count()) == ("Fleet", 1)
        assert page.locator("html").evaluate("page => page.scrollWidth <= page.clientWidth")

        page.locator("#viewport").evaluate("list => list.scrollTop = list.scrollHeight")
        expect(page.get_by_text("sweep-4998")).to_be_in_viewport()
        page.get_by_role("button", name="all").click()
        expect(count).to_have_text("2,499 of 5,000 jobs")
        page.fill("#search", "TEAM sweep-499")
        expect(rows).to_have_count(5)
        rows.first.click()
        expect(page.locator("#detail")).to_have_text("there is no job sweep-499")

        source.jobs.update(JobStatus(kind="TFJob", namespace="team", name="sweep-499"), deleted=True)
        expect(count).to_have_text("4 of 4,999 jobs")
        server.shutdown()
        server.server_close()
        expect(page.locator("#pulse")).to_have_text("Stale")
