"""Draws replays. Needs the extra `plot`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dispatcher.simulator.replay import HOUR, Run
from dispatcher.simulator.results import Figures, gpus_in_use

DAY = 24 * HOUR


def draw(path: Path, results: Sequence[tuple[Figures, Sequence[Run]]], gpus: int) -> None:
    """The format follows the file's suffix."""
    figure = Figure(figsize=(12, 8), layout="constrained")
    axes = figure.subplot_mosaic([["use", "use", "use"], ["size", "queue", "lost"]])
    for figures, runs in results:
        steps = gpus_in_use(runs)
        days = [(time - runs[0].job.submitted) / DAY for time, _ in steps]
        percents = [100 * used / gpus for _, used in steps]
        axes["use"].step(days, percents, where="post", linewidth=0.8, label=figures.policy)
    axes["use"].set(title="GPUs in use", xlabel="days", ylabel=f"% of {gpus}", ylim=(0, 102))
    axes["use"].legend()
    every = [figures for figures, _ in results]
    _bars(axes["size"], [{size: w.mean / HOUR for size, w in f.waits_by_gpus.items()} for f in every])
    axes["size"].set(title="Mean wait by size", xlabel="GPUs", ylabel="hours")
    _bars(axes["queue"], [{name: q.waits.mean / HOUR for name, q in f.queues.items()} for f in every])
    axes["queue"].set(title="Mean wait by queue", ylabel="hours")
    _bars(axes["lost"], list(map(_interruptions, every)))
    axes["lost"].set(title="Interruptions")
    figure.savefig(path)


def _interruptions(each: Figures) -> dict[str, float]:
    return {"preemptions": each.preemptions, "reclaims": each.reclaims, "GPU-hours lost": each.gpu_hours_lost}


def _bars(axes: Axes, series: Sequence[Mapping[str, float]]) -> None:
    labels, width = list(series[0]), 0.8 / len(series)
    for number, values in enumerate(series):
        places = [place - 0.4 + (number + 0.5) * width for place in range(len(labels))]
        axes.bar(places, [values[label] for label in labels], width)
    axes.set_xticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(bottom=0)
