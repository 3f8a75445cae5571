"""Two ranks on this machine: data parallelism beside PyTorch's DDP on Gloo, and allreduce beside MPI's own."""

import argparse
import os
import statistics
import tempfile
from pathlib import Path

from .sides import PEERS, PYTHON, measure, run, table_head, table_row

WORKLOAD = "resnet"
MAX_ROUNDS = 3  # each starts three Pythons
# Shared memory and loopback only.
MPI_FLAGS = "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo -x GLOO_SOCKET_IFNAME=lo"


def launcher(ranks: int) -> list[object]:
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    return ["mpirun", "-n", ranks, *as_root, *MPI_FLAGS.split()]


def compare_ranks(options: argparse.Namespace) -> None:
    """Each rank has one thread and the workload's whole batch, so perfect scaling keeps the step's time."""
    arguments = [WORKLOAD, "--threads", 1, "--seconds", 2 * options.seconds]
    with tempfile.TemporaryDirectory() as folder:
        sides: dict[str, list[object]] = {
            "Wick": [options.build / "bin" / "wick-bench", *arguments],
            "PyTorch DDP": [PYTHON, PEERS / "steps.py", *arguments, "--rendezvous", Path(folder, "ranks")],
        }
        commands = sides | {f"{name}, 2": [*launcher(2), *command] for name, command in sides.items()}
        results = measure("ranks", commands, min(options.rounds, MAX_ROUNDS))
    rates = {name: statistics.median(r["samples_per_s"] for r in runs) for name, runs in results.items()}
    table_head(f"`{WORKLOAD}`, samples a second", "One rank", "Two ranks", "Ratio")
    for name in sides:
        one, two = rates[name], rates[f"{name}, 2"]
        table_row(name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}")
    print("\n" + run(*launcher(2), options.build / "bin" / "wick-allreduce"), end="", flush=True)
