"""The workloads on a GPU, beside PyTorch: eager, as a CUDA graph, and compiled."""

import argparse
import json
import statistics
import subprocess
import sys
from typing import Any

from .sides import PEERS, PYTHON, Result, run_json, say

# The large models get batches that fill a GPU, in mixed precision.
WORKLOADS: dict[str, list[str]] = {
    **{name: [] for name in ("tiny", "mlp", "resnet", "gpt", "update-small", "update-large")},
    "resnet18": ["--precision", "bf16", "--batch-size", "128"],
    "gpt2": ["--precision", "bf16", "--batch-size", "8", "--tokens", "1024"],
}
# Compiling takes a minute for a model, and a small one's time goes in launches, which a graph spares too.
ALWAYS_COMPILED = "gpt2"
MODES = ["eager", "graph", "compiled"]


class Peer:
    """gpu_steps.py, which is idle while Wick runs."""

    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        command = [PYTHON, str(PEERS / "gpu_steps.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, mode: str, arguments: list[str]) -> Any:
        """None if a mode other than eager fails, as compiling does with no Triton."""
        assert self.process.stdin and self.process.stdout
        print(mode, *arguments, file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.close()
        if mode == "eager":
            sys.exit(f"compare: PyTorch failed on {arguments[0]}")
        say(f"{arguments[0]}: PyTorch failed in the mode '{mode}', which is left out")
        self.start()
        return None

    def close(self) -> None:
        self.process.communicate()


def fill_compiler_cache() -> None:
    """For a caller that has other work to do before the comparison."""
    peer = Peer()
    peer.ask("compiled", [ALWAYS_COMPILED, "--device", "cuda", "--seconds", "0", *WORKLOADS[ALWAYS_COMPILED]])
    peer.close()


def arguments_for(workload: str, options: argparse.Namespace) -> list[str]:
    common = ["--device", "cuda", "--threads", str(options.threads), "--seconds", str(options.seconds)]
    return [workload, *common, *WORKLOADS.get(workload, [])]


def modes_for(workload: str, options: argparse.Namespace) -> list[str]:
    compiles = workload == ALWAYS_COMPILED or (options.compile and not workload.startswith("update"))
    return MODES if compiles else MODES[:-1]


def measure(workload: str, peer: Peer, options: argparse.Namespace) -> dict[str, Result]:
    """Each side's first result, with the median of its rounds' times."""
    arguments = arguments_for(workload, options)
    runs: dict[str, list[Result]] = {side: [] for side in ["Wick", *modes_for(workload, options)]}
    for round_index in range(options.rounds):
        say(f"{workload}: round {round_index + 1} of {options.rounds}")
        for side, results in runs.items():
            is_wick = side == "Wick"
            results.append(
                run_json(options.build / "bin/wick-bench", *arguments) if is_wick else peer.ask(side, arguments)
            )
    runs = {side: results for side, results in runs.items() if all(results)}
    if len({results[0]["parameters"] for results in runs.values()}) > 1:
        sys.exit(f"compare: {workload} does not have the same number of parameters on both sides")
    return {
        side: results[0] | {"ms_per_step": statistics.median(result["ms_per_step"] for result in results)}
        for side, results in runs.items()
    }


def row_of(workload: str, results: dict[str, Result], copied_bytes_a_ms: float) -> list[str]:
    wick = results["Wick"]
    ms = wick["ms_per_step"]
    peers = [results[mode]["ms_per_step"] if mode in results else None for mode in MODES]
    reached = f"{wick['flops'] / ms / 1e9:.3g} TFLOP/s"
    if wick["bytes"]:
        reached = f"{wick['bytes'] / ms / copied_bytes_a_ms:.0%} of copy bandwidth"
    return [
        f"`{workload}`",
        f"{ms:.3g}",
        *(f"{peer:.3g} ({peer / ms:.2f}x)" if peer else "" for peer in peers),
        f"{wick['device_mib']:,.0f}",
        f"{results['eager']['device_mib']:,.0f}",
        reached,
    ]


def compare_on_gpu(workloads: list[str], torch_version: str, options: argparse.Namespace) -> None:
    """Prints one table in Markdown. A ratio is the peer's step over Wick's."""
    peer = Peer()
    copy = peer.ask("eager", arguments_for("copy", options))
    copied_bytes_a_ms = 2 * 4 * copy["parameters"] / copy["ms_per_step"]  # float32, read and written
    print(f"{copy['device']}, PyTorch {torch_version}, copy bandwidth {copied_bytes_a_ms / 1e6:,.0f} GB/s\n")
    print(
        "| Workload | Wick, ms | PyTorch eager | as a CUDA graph | compiled | Wick, MiB | eager, MiB | Wick reaches |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    for workload in workloads or WORKLOADS:
        row = row_of(workload, measure(workload, peer, options), copied_bytes_a_ms)
        print(f"| {' | '.join(row)} |", flush=True)
    peer.close()
