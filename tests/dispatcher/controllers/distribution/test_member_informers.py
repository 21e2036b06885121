"""What distribution's informers ask a member to stream."""

import pytest

from dispatcher.controllers.distribution.member_informers import copies_informer
from dispatcher.kube.calls import typed
from dispatcher.kube.resource import CONFIGMAP, DEPLOYMENT, SECRET
from dispatcher.kube.watch import ListOptions
from tests.dispatcher.kube.test_informer_events import event


@pytest.mark.parametrize(("resource", "whole"), [(SECRET, False), (CONFIGMAP, False), (DEPLOYMENT, True)])
def test_copies_never_widen_a_shared_watch_to_other_tenants_secrets_or_config_maps(resource, whole):
    copies = copies_informer(None, resource, "hub", lambda *_: None)
    stream = ListOptions(resource, metadata_only=True) | copies.options
    assert ("PartialObjectMetadata" not in stream.watch(1, 1).accept) is whole


def test_a_copy_of_a_secret_is_known_by_its_kind_and_metadata_whether_written_or_watched():
    def secret(version):
        return typed(SECRET, {"metadata": {"namespace": "team", "name": "login", "resourceVersion": version}})

    seen = []
    copies = copies_informer(None, SECRET, "hub", lambda _, new: seen.append(new))
    copies.apply_write(secret("1") | {"data": {"token": "b25l"}})
    copies.feed(event("MODIFIED", secret("2") | {"kind": "PartialObjectMetadata"}))
    assert seen == [secret("1"), secret("2")]
