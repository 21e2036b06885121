import base64

import pytest
from cryptography.exceptions import InvalidTag

from dispatcher.query.sealing import OneTimeKey, seal


def test_only_the_asker_can_open_an_answer():
    asker = OneTimeKey()
    sealed = seal(b"loss=0.25", asker.public)
    assert asker.open(sealed) == b"loss=0.25"
    assert b"loss" not in base64.b64decode(sealed)
    with pytest.raises(InvalidTag):
        OneTimeKey().open(sealed)


@pytest.mark.parametrize("key", ["", "not base64", base64.b64encode(b"short").decode()])
def test_a_bad_key_is_a_value_error(key):
    with pytest.raises(ValueError):
        seal(b"", key)
