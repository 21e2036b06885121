"""Cuts deeply nested JSON. An API server stores 10,000 levels, which no parser of ours reads."""

import re

DEEPEST = 128
"""Past the limit on every object that we use, so what was cut is always refused, and never passed on."""

_TOKEN = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"|([\[{]++)|([\]}]++)')


def truncated(data: bytes) -> bytes:
    """The same JSON, with null for each value that is nested deeper than DEEPEST."""
    kept: list[bytes] = []
    depth = start = 0
    for token in _TOKEN.finditer(data):
        if token.lastindex is None:
            continue
        before, length = depth, token.end() - token.start()
        depth += length if token.lastindex == 1 else -length
        if before <= DEEPEST < depth:
            kept += data[start : token.start() + DEEPEST - before], b"null"
        elif depth <= DEEPEST < before:
            start = token.start() + before - DEEPEST
    return b"".join((*kept, data[start:]))
