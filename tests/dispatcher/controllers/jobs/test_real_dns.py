"""On real kubelets and CoreDNS, a job's pods find each other through the Service that travelled."""

import pytest

from dispatcher.kube.resource import SERVICE
from tests.jobs import batch
from tests.real import EAST, running

pytestmark = pytest.mark.real

# Each pod serves its index, and ends only once it has read its peer's and has been read.
SCRIPT = """
    mkdir -p /tmp/www && echo $JOB_COMPLETION_INDEX > /tmp/www/index.html
    httpd -f -vv -p 8080 -h /tmp/www 2> /tmp/served &
    peer=$((1 - JOB_COMPLETION_INDEX))
    until [ "$(wget -q -O - http://pair-$peer.peers:8080/)" = $peer ]; do sleep 1; done
    until grep -q response:200 /tmp/served; do sleep 1; done
    sleep 1
"""


def test_an_indexed_jobs_pods_reach_each_other_by_name(user):
    user.create(SERVICE, "peers", spec={"clusterIP": "None", "selector": {"job-name": "pair"}})
    job = running(batch("pair", 2, 8, pod={"subdomain": "peers"}, clusters=EAST), SCRIPT)
    job["spec"]["completionMode"] = "Indexed"

    user.reaches(user.submit(job), "Succeeded", 90, attempt=1)
