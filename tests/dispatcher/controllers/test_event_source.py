import pytest

from dispatcher.controllers.event_source import EventSource


def test_a_listener_that_raises_keeps_no_other_from_hearing():
    source, heard = EventSource(), []
    source.listen(lambda value: 1 / value)
    source.listen(heard.append)
    with pytest.raises(ZeroDivisionError):
        source.emit(0)
    source.on_change(1, 2)
    source.on_change(3, None)
    assert heard == [0, 2, 3]
