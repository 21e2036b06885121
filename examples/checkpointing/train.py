"""Training that survives a move: it checkpoints on SIGTERM, and resumes to the result of an unbroken run.

torchrun --standalone --nproc-per-node=2 train.py --checkpoints /tmp/run
"""

import argparse
import hashlib
import os
import signal
import sys
import threading
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

FEATURES, BATCH = 32, 64
ATTEMPT = int(os.environ.get("DISPATCHER_ATTEMPT", "1"))


class Checkpoints:
    """Each attempt writes a file of its own, and the highest attempt's is the one that counts.

    That makes DISPATCHER_ATTEMPT a fencing token: an attempt that was given up for lost, yet still runs,
    can't overwrite what its successor saved.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self) -> dict | None:
        latest = max(self.folder.glob("attempt-*.pt"), default=None)
        return torch.load(latest, map_location="cpu") if latest else None

    def save(self, state: dict) -> None:
        final = self.folder / f"attempt-{ATTEMPT:06}.pt"
        # A kill in mid-write must leave the last good one in place.
        torch.save(state, partial := final.with_suffix(".partial"))
        partial.replace(final)


def batch_for(step: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """It depends on the step and rank alone, so a resumed run sees the data that an unbroken one would."""
    generator = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    inputs = torch.randn(BATCH, FEATURES, generator=generator).to(device)
    return inputs, inputs.sin().sum(dim=1, keepdim=True)


def any_rank(told: bool, device: torch.device) -> bool:
    """The signal reaches the ranks at different steps, and they must stop at the same one."""
    flag = torch.tensor(int(told), device=device)
    dist.all_reduce(flag, op=dist.ReduceOp.MAX)
    return bool(flag)


def train(options: argparse.Namespace, stop: threading.Event, device: torch.device) -> bool:
    """Returns whether it reached the end."""
    checkpoints = Checkpoints(options.checkpoints)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(FEATURES, 128), nn.Tanh(), nn.Linear(128, 1)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    step, leader = 0, dist.get_rank() == 0
    if state := checkpoints.load():
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        step = state["step"]
    if leader:
        print(f"attempt {ATTEMPT} starts at step {step}, with {dist.get_world_size()} ranks", flush=True)

    parallel = DistributedDataParallel(model)
    while step < options.steps:
        inputs, targets = batch_for(step, device)
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(parallel(inputs), targets)
        loss.backward()
        optimizer.step()
        step += 1
        stopping = any_rank(stop.wait(options.pause), device)
        # A node can also die without notice, so it doesn't rely on the signal alone.
        if leader and (stopping or step % options.every == 0):
            checkpoints.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step})
            print(f"saved step {step}, loss {loss.item():.4f}", flush=True)
        if stopping:
            if leader:
                print(f"attempt {ATTEMPT} stops at step {step}, on SIGTERM", flush=True)
            # A rank that exits makes torchrun kill the others, so all wait for the leader to have saved.
            dist.barrier()
            return False
    if leader:
        weights = repr([parameter.tolist() for parameter in model.parameters()])
        print(f"done: weights {hashlib.sha256(weights.encode()).hexdigest()[:16]}", flush=True)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--checkpoints", type=Path, required=True, help="a folder that every member can reach"
    )
    parser.add_argument("--steps", type=int, default=100_000)
    parser.add_argument("--every", type=int, default=1000, help="steps between checkpoints")
    parser.add_argument("--pause", type=float, default=0, help="seconds between steps, to watch a toy model")
    options = parser.parse_args()

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    device = torch.device(f"cuda:{os.environ['LOCAL_RANK']}" if torch.cuda.is_available() else "cpu")
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    finished = train(options, stop, device)
    dist.destroy_process_group()
    # Exit code 0 would tell the operator that the job is done.
    sys.exit(0 if finished else 128 + signal.SIGTERM)


if __name__ == "__main__":
    main()
