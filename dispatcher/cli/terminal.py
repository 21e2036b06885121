"""Lends this process's terminal to a command in a pod."""

import asyncio
import os
import signal
import termios
import tty
from collections.abc import AsyncGenerator


async def raw_terminal() -> AsyncGenerator[os.terminal_size, None]:
    """Yields the size now and at each change. From then until it is closed, every key goes to the pod."""
    loop, resized, before = asyncio.get_running_loop(), asyncio.Event(), termios.tcgetattr(0)

    def restore() -> None:
        termios.tcsetattr(0, termios.TCSADRAIN, before)

    def terminate() -> None:
        restore()
        loop.remove_signal_handler(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)

    loop.add_signal_handler(signal.SIGWINCH, resized.set)
    loop.add_signal_handler(signal.SIGTERM, terminate)
    tty.setraw(0, termios.TCSANOW)
    try:
        while True:
            yield os.get_terminal_size(0)
            await resized.wait()
            resized.clear()
    finally:
        restore()
