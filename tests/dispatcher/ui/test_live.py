"""`dispatcher ui` on the sandbox."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from dispatcher.api import names
from dispatcher.setup.builders import READ, rule
from tests.accounts import account_kubeconfig
from tests.browser import browser_page
from tests.commands import kubeconfig_with
from tests.jobs import GPU, batch, pytorch


@contextmanager
def served(kubeconfig):
    command = [sys.executable, "-m", "dispatcher", "ui", "--kubeconfig", kubeconfig, "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.send_signal(signal.SIGTERM)
        assert not process.stderr.read()


def test_the_page_follows_a_failover_and_shows_each_caller_only_their_own(user, tmp_path):
    queue = user.queue(limit={GPU: 16})
    job = user.submit(pytorch(workers=1, queue=queue, clusters=f"{names.CLUSTER}=east"))
    user.reaches(job, "Running")
    user.submit(batch("next", queue=queue))
    kubeconfig_with(user, tmp_path, "reader", rule(READ, "dispatches", names.GROUP))

    with browser_page() as page:
        with served(user.fleet.kubeconfig()) as url:
            page.goto(url)
            expect(page.locator(".member", has_text="east")).to_contain_text("16 of 32 GPUs free")
            expect(page.locator(".queue", has_text=queue)).to_contain_text("16 of 16 GPUs")
            page.locator("a.row", has_text="next").click()
            expect(page.locator("#detail")).to_contain_text(f"Number 1 in line in {queue}")

            page.locator("a.row", has_text="train").click()
            user.fleet.reclaim("east", user.node_of("east", "train-worker-0"))
            expect(page.locator(".lane")).to_have_text(["1east", "2east"])
            expect(page.locator(".events")).to_contain_text("Disrupted")

        with served(account_kubeconfig(user.fleet, user.namespace, "reader", tmp_path)) as url:
            page.goto(url)
            expect(page.locator("#count")).to_have_text("2 jobs")
            expect(page.locator("#hub")).to_contain_text(f"namespace {user.namespace}")
            expect(page.locator("#notes")).to_contain_text("You may not list the fleet's members")
            expect(page.locator(".member")).to_have_count(0)
