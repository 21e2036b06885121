"""A member's cache and its indexes, driven by the bytes of watches."""

from dispatcher.api.settings import Settings
from dispatcher.controllers.index import Index
from dispatcher.controllers.members.cache import MemberCache
from dispatcher.lifecycle.observe.signals import Signals
from dispatcher.ownership import with_job
from dispatcher.planning.snapshot.cluster import Cluster
from tests.dispatcher.kube.test_informer_events import event
from tests.dispatcher.policies.builders import config_map


def test_a_job_that_has_released_its_configuration_leaves_the_index_before_the_watch_shows_it():
    members_by_job = Index()
    cache = MemberCache(
        None,
        Cluster("east"),
        "hub",
        Signals(Settings()),
        copy_roles=False,
        tracked=(),
        members_by_job=members_by_job,
        on_job=lambda _: None,
        on_room=lambda: None,
    )
    used = with_job(config_map(), "hub", "job", 1, "digest")
    used["metadata"]["resourceVersion"] = "1"
    [config_maps] = (each for each in cache.informers if each.resource.kind == "ConfigMap")
    config_maps.feed(event("ADDED", used))
    assert members_by_job == {"job": {cache}}

    cache.config.forget_job("job")
    assert not (members_by_job or cache.has_objects_of("job"))
    config_maps.feed(event("DELETED", used))
    assert not (members_by_job or cache.config.used_by)
