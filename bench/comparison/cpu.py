"""A workload on the CPU, beside PyTorch in Python and in C++."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from .sides import PEERS, Torch, contenders, measure, run, run_json, say

# A parameter, its gradient and AdamW's two averages, in float32.
UPDATE_BYTES_PER_PARAMETER = 16


def build_libtorch_peer(build: Path, torch: Torch) -> Path:
    program = build / "bench" / f"libtorch-steps-{torch.version}"
    source = PEERS / "steps.cpp"
    support = build / "lib" / "libwick_bench_support.a"
    parts = (source, PEERS / "models.hpp", support)
    if program.exists() and all(program.stat().st_mtime > path.stat().st_mtime for path in parts):
        return program
    say(f"building the libtorch program against PyTorch {torch.version}")
    compiling = ["-std=c++20", "-O2", f"-D_GLIBCXX_USE_CXX11_ABI={torch.cxx11_abi}"]
    compiling += [f"-isystem{folder}" for folder in torch.includes]
    # In a conda environment the library is a link, and finds what it needs beside its real self.
    lib = (Path(torch.libraries[0]) / "libtorch_cpu.so").resolve().parent
    linking = [f"-L{lib}", f"-Wl,-rpath,{lib}", "-ltorch_cpu", "-lc10"]
    run(os.environ.get("CXX", "c++"), *compiling, source, support, *linking, "-o", program)
    return program


def compare_on_cpu(workload: str, libtorch: Path, options: argparse.Namespace) -> None:
    results = measure(workload, contenders(workload, libtorch, options), options.rounds)
    wick = results["Wick"][0]
    mib = max(1, wick["parameters"] * UPDATE_BYTES_PER_PARAMETER / 2**20)
    machine = run_json(options.build / "bin" / "wick-bench-machine", options.threads, mib)
    work, peak, unit = (
        (wick["flops"], machine["gflops"], "GFLOP/s") if wick["flops"] else (wick["bytes"], machine["gb_per_s"], "GB/s")
    )
    times = {name: sorted(result["ms_per_step"] for result in runs) for name, runs in results.items()}
    medians = {name: statistics.median(values) for name, values in times.items()}
    fastest_peer = min((name for name in medians if name != "Wick"), key=medians.__getitem__)

    print(f"\n{workload} ({wick['isa']}): {medians[fastest_peer] / medians['Wick']:.2f}x the fastest peer")
    print(f"  {'':16}{'ms a step':>10}  {'range':20}{'ratio':>7}{'peak MiB':>10}  of {peak:.0f} {unit}")
    for name, median in medians.items():
        spread = f"{times[name][0]:.4g} to {times[name][-1]:.4g}"
        memory = max(result["rss_mib"] for result in results[name])
        share = work / median / 1e6 / peak
        print(f"  {name:16}{median:10.4g}  {spread:20}{median / medians['Wick']:7.2f}{memory:10.0f}  {share:5.0%}")
    sys.stdout.flush()
