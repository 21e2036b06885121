import gc
import weakref

import pytest

from dispatcher.controllers.gc_tuning import GcTuner


class Record:
    pass


@pytest.mark.parametrize(("long_seconds", "skipped"), [(0, True), (1000, False)])
def test_only_a_long_pass_freezes_its_survivors_which_can_still_be_freed(long_seconds, skipped):
    thresholds = gc.get_threshold()
    with GcTuner(long_seconds):
        record = Record()
        gc.collect()
        assert any(each is record for each in gc.get_objects()) != skipped
        reference = weakref.ref(record)
        del record
        assert reference() is None
    assert (gc.get_threshold(), gc.get_freeze_count()) == (thresholds, 0)
