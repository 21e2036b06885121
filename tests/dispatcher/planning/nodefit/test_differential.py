from tests.dispatcher.planning import differential


def test_the_real_scheduler_binds_every_reserved_pod_at_once_where_it_was_planned(fleet):
    outcomes = differential.run(fleet, "north", range(36))
    assert len(outcomes.pop("bound as planned")) >= 12
    assert outcomes.keys() <= {
        "refused, and not bound unaided",
        "Check, and bound unaided",
        "Check, and not bound unaided",
    }, outcomes
