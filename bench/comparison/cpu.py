"""The workloads on the CPU, beside each of PyTorch's modes that could be the fastest."""

import argparse
import os
import statistics
from pathlib import Path
from typing import NamedTuple

from .sides import ON_REQUEST, PEERS, PYTHON, Command, Result, Torch, measure, run, run_json, say, table_head, table_row

# A parameter, its gradient and AdamW's two averages, in float32.
UPDATE_BYTES_PER_PARAMETER = 16
CONVOLUTIONAL = ("resnet", "resnet18", "resnet18-single", "mobilenet", "cnn-odd")
# PyTorch frees a step's tensors, glibc gives their pages back, and the next step faults them in again. This keeps
# them, on huge pages.
PEER_ENVIRONMENT = [
    "env",
    f"GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={2**40}:glibc.malloc.hugetlb=1",
]
# It ends the name of a peer that is shown apart, since PyTorch has no such mode.
WITH_ONEDNN = " on oneDNN"


class Peers(NamedTuple):
    libtorch: Path
    onednn_environment: list[str]  # empty if PyTorch comes with no shared oneDNN


def is_stale(product: Path, *sources: Path) -> bool:
    return not product.exists() or any(product.stat().st_mtime <= source.stat().st_mtime for source in sources)


def build_peers(build: Path, torch: Torch) -> Peers:
    # In a conda environment the library is a link, and finds what it needs beside its real self.
    lib = (Path(torch.libraries[0]) / "libtorch_cpu.so").resolve().parent
    program = build / "bench" / f"libtorch-steps-{torch.version}"
    source = PEERS / "steps.cpp"
    support = build / "lib" / "libwick_bench_support.a"
    if is_stale(program, source, PEERS / "models.hpp", support):
        say(f"building the libtorch program against PyTorch {torch.version}")
        compiling = ["-std=c++20", "-O2", f"-D_GLIBCXX_USE_CXX11_ABI={torch.cxx11_abi}"]
        compiling += [f"-isystem{folder}" for folder in torch.includes]
        linking = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltorch_cpu", "-lc10"]
        run(os.environ.get("CXX", "c++"), *compiling, source, support, *linking, "-o", program)
    onednn = lib / "libdnnl.so"
    preload = [f"ONEDNN_LIBRARY={onednn}", f"LD_PRELOAD={build / 'lib' / 'libwick_bench_onednn.so'}"]
    return Peers(program, preload if onednn.exists() else [])


def contenders(workload: str, peers: Peers, every_mode: bool, options: argparse.Namespace) -> dict[str, Command]:
    """Without `every_mode`, two are left out that run the kernels of fused libtorch, or slower ones, at more cost."""
    arguments = [workload, "--threads", options.threads, "--seconds", options.seconds]
    python = [PYTHON, PEERS / "steps.py", *arguments, ON_REQUEST]
    libtorch = [peers.libtorch, workload, options.threads, options.seconds]
    modes: dict[str, Command] = {"libtorch": [*libtorch, "fused"]}
    if not workload.startswith("update") and options.compile:
        modes["torch.compile"] = [*python, "--compile"]
    if workload in CONVOLUTIONAL:
        modes["libtorch, channels first"] = [*libtorch, "fused", "--channels-first"]
    elif not workload.startswith("update") and peers.onednn_environment:
        modes |= {name + WITH_ONEDNN: [*peers.onednn_environment, *command] for name, command in modes.items()}
    if every_mode:
        modes["Python"] = python
    # libtorch's unfused AdamW makes many passes over memory, which would only lengthen the run.
    if every_mode and workload != "update-large":
        modes["libtorch, stock"] = [*libtorch, "stock"]
    wick: Command = [options.build / "bin" / "wick-bench", *arguments]
    return {"Wick": wick} | {name: [*PEER_ENVIRONMENT, *command] for name, command in modes.items()}


def share_of_peak(wick: Result, ms: float, options: argparse.Namespace) -> str:
    mib = wick["parameters"] * UPDATE_BYTES_PER_PARAMETER / 2**20 if wick["bytes"] else 1
    machine = run_json(options.build / "bin" / "wick-bench-machine", options.threads, mib)
    work, peak, unit = (
        (wick["flops"], machine["gflops"], "GFLOP/s") if wick["flops"] else (wick["bytes"], machine["gb_per_s"], "GB/s")
    )
    return f"{work / ms / 1e6 / peak:.0%} of {peak:.0f} {unit}"


def median_ms(results: dict[str, list[Result]]) -> dict[str, float]:
    return {name: statistics.median(result["ms_per_step"] for result in runs) for name, runs in results.items()}


def summary(results: dict[str, list[Result]], options: argparse.Namespace) -> list[str]:
    ms = median_ms(results)
    on_onednn = [name for name in ms if name.endswith(WITH_ONEDNN)]
    modes = [name for name in ms if name != "Wick" and name not in on_onednn]
    fastest = min(modes, key=ms.__getitem__)
    pairs = zip(results[fastest], results["Wick"], strict=True)
    ratios = [peer["ms_per_step"] / wick["ms_per_step"] for peer, wick in pairs]
    mib = {name: max(result["rss_mib"] for result in runs) for name, runs in results.items()}
    return [
        f"{ms['Wick']:.4g}",
        f"{ms[fastest]:.4g}, {fastest}",
        f"**{ms[fastest] / ms['Wick']:.2f}x**",
        f"{min(ratios):.2f} to {max(ratios):.2f}" if len(ratios) > 1 else "one round",
        f"{min(ms[name] for name in on_onednn) / ms['Wick']:.2f}x" if on_onednn else "",
        f"{mib['Wick']:,.0f} and {min(mib[name] for name in modes):,.0f}",
        share_of_peak(results["Wick"][0], ms["Wick"], options),
    ]


def compare_on_cpu(workloads: list[str], peers: Peers, every_mode: bool, options: argparse.Namespace) -> None:
    """Prints a table against the fastest peer, a row at a time, and then one with every peer's time."""
    table_head("Workload", "Wick, ms", "Fastest peer, ms", "Ratio", "By round", "On oneDNN", "MiB", "Share of peak")
    times: dict[str, dict[str, float]] = {}
    for workload in workloads:
        commands = contenders(workload, peers, every_mode, options)
        results = measure(workload, commands, options.rounds, options.patience)
        times[workload] = median_ms(results)
        table_row(f"`{workload}`", *summary(results, options))
    names = sorted({name for ms in times.values() for name in ms} - {"Wick"}, key=str.lower)
    table_head("Workload, ms", *names)
    for workload, ms in times.items():
        table_row(f"`{workload}`", *(f"{ms[name]:.4g}" if name in ms else "" for name in names))


def show_scaling(workloads: list[str], options: argparse.Namespace) -> None:
    """Wick alone: on one thread and on all, and with ten times the batch."""
    threads = options.threads
    table_head("Workload", "1 thread, ms", f"{threads} threads, ms", "Speed-up", "Ten times the batch, ms", "Growth")
    for workload in workloads:
        wick: Command = [options.build / "bin" / "wick-bench", workload, "--seconds", options.seconds, "--threads"]
        commands = {"Wick": [*wick, threads], "one thread": [*wick, 1]}
        if not workload.startswith("update"):
            commands["tenfold"] = [*wick, threads, "--batch-size", 10 * run_json(*wick, threads)["batch_size"]]
        ms = median_ms(measure(workload, commands, options.rounds, options.patience / 2))
        tenfold = [f"{ms['tenfold']:.4g}", f"{ms['tenfold'] / ms['Wick']:.1f}x"] if "tenfold" in ms else ["", ""]
        speed_up = ms["one thread"] / ms["Wick"]
        table_row(f"`{workload}`", f"{ms['one thread']:.4g}", f"{ms['Wick']:.4g}", f"{speed_up:.2f}x", *tenfold)
