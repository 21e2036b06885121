"""`dispatcher demo`."""

from dispatcher.cli.sandbox import sandbox_or_exit
from dispatcher.cli.text import say


def demo() -> None:
    """Watch three jobs queue, start and fail over on a local fleet. It takes about a minute."""
    with sandbox_or_exit():
        from dispatcher.sandbox.demo import play

        play(say)
