"""A container's log as pages, where each page begins exactly after the last."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from dispatcher.kube.errors import ApiError
from dispatcher.query.answers import LogCursor

PAGE_BYTES = 256 * 1024
LINE_BYTES = 64 * 1024

_STAMP_BYTES = 36
_CHUNKS_AHEAD = 8
_GATHER_SECONDS = 0.05


class LogTail:
    """Reads a log that has timestamps, a little ahead of its reader.

    It stays open between pages, since a stopping pod is deleted moments after it writes its last lines.
    """

    def __init__(self, chunks: AsyncIterator[bytes], after: LogCursor) -> None:
        self.cursor = after
        self.ended = False
        self.error: ApiError | None = None
        self._batches: asyncio.Queue[list[bytes] | None] = asyncio.Queue(_CHUNKS_AHEAD)
        self._to_skip: int | None = after.repeats if after.time else None
        self._pump = asyncio.create_task(self._read(chunks))

    def close(self) -> None:
        self._pump.cancel()

    async def page(self, patience: float) -> tuple[list[str], bool]:
        """The lines that come within `patience` seconds or right behind those, and whether that fills it."""
        lines, size = list[str](), 0
        with suppress(TimeoutError):
            async with asyncio.timeout(patience) as waiting:
                while not self.ended and size < PAGE_BYTES:
                    batch = await self._batches.get()
                    self.ended = batch is None
                    fresh = [text for line in batch or () if (text := self._advance(line)) is not None]
                    if fresh and not lines:
                        waiting.reschedule(asyncio.get_running_loop().time() + _GATHER_SECONDS)
                    lines += fresh
                    size += sum(map(len, batch or ())) if fresh else 0
        return lines, size >= PAGE_BYTES

    def _advance(self, line: bytes) -> str | None:
        """Moves the cursor past a line and returns its text, or None if an earlier page had the line."""
        stamp, _, text = line.decode(errors="replace").partition(" ")
        cursor = self.cursor
        if self._to_skip is not None and stamp < cursor.time:
            return None
        if self._to_skip and stamp == cursor.time:
            self._to_skip -= 1
            return None
        self._to_skip = None
        self.cursor = cursor.replace(time=stamp, repeats=cursor.repeats + 1 if stamp == cursor.time else 1)
        return text

    async def _read(self, chunks: AsyncIterator[bytes]) -> None:
        partial = b""
        try:
            async for chunk in chunks:
                *lines, partial = map(_shortened, (partial + chunk).split(b"\n"))
                await self._batches.put(lines)
            await self._batches.put([partial] if partial else [])
        except ApiError as error:
            self.error = error
        await self._batches.put(None)


def _shortened(line: bytes) -> bytes:
    """Cuts a long line's middle. Its end stays, since a progress bar has its latest state there."""
    return line if len(line) <= LINE_BYTES else line[:_STAMP_BYTES] + b"..." + line[-LINE_BYTES // 2 :]
