import pytest
import typer

from dispatcher.cli.text import Table, duration, parse_duration, printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[bold]plain[/bold] 学習", "[bold]plain[/bold] 学習"),
        ("\x1b[31mred\x1b[0m", "red"),
        ("\x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("\x1b[2J\x9b2J", r"\x1b[2J\x9b2J"),
        ("\x1b\x1b[0m[2J", r"\x1b[2J"),
        ("one\ntwo\rthree", r"one\ntwo\rthree"),
        ("\u202egnp.exe \ud800", r"\u202egnp.exe \ud800"),
    ],
)
def test_text_is_shown_and_never_obeyed(text, shown):
    assert printable(text) == shown


def test_a_table_aligns_wide_characters_and_later_rows(capsys):
    table = Table("NAME", "PHASE")
    table.print([("学習中です", "Running"), (None, "")])
    table.print([("b", "Failed")])
    assert (
        capsys.readouterr().out
        == "NAME         PHASE\n学習中です   Running\n-            -\nb            Failed\n"
    )


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("0", 0), ("45s", 45), ("20m", 1200), ("1h30m", 5400), ("1.5d", 129_600)],
)
def test_durations_are_read(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "-5m", "1h30", "5ms", "nan", "1e9", "9" * 400])
def test_other_text_is_a_wrong_call(text):
    with pytest.raises(typer.BadParameter):
        parse_duration(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-3, "0s"), (0.42, "0.4s"), (59.6, "1m"), (125, "2m5s"), (3605, "1h"), (93_600, "1d2h")],
)
def test_durations_are_written(seconds, text):
    assert duration(seconds) == text
