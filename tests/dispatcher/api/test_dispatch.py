import pytest

from dispatcher.api.dispatch import Dispatch
from tests.dispatcher.lifecycle.world import SPARK, World

NEW = Dispatch.model_validate(
    {
        "metadata": {"name": "job-a", "namespace": "team", "generation": 3},
        "spec": {"job": {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "1"}},
    }
)


def test_the_stored_form_loses_nothing():
    running = NEW.replace(status=World(SPARK).settle())

    for dispatch in (NEW, running):
        assert Dispatch.model_validate(dispatch.to_store()) == dispatch
    assert len(str(running.to_store())) < 0.8 * len(str(running.to_json()))


def test_scripts_find_the_plain_fields_even_at_their_defaults():
    status = NEW.to_store()["status"]

    assert (status["phase"], status["attempt"], status["failovers"], status["reason"]) == ("Queued", 1, 0, "")


def test_a_misspelt_field_in_a_copy_with_changes_is_an_error():
    with pytest.raises(TypeError, match="DispatchStatus has no field phaes"):
        NEW.status.replace(phaes="Running")
