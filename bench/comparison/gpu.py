"""The workloads on a GPU, beside PyTorch eager and compiled."""

import argparse
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor

from .sides import PEERS, PYTHON, Torch, contenders, measure, run_json, say

COMPILE_SECONDS = 150


def compiles(command: list[object] | None) -> bool:
    """Fills torch.compile's cache. It needs Triton and a compiler, and can take minutes."""
    if not command:
        return False
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, timeout=COMPILE_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        say(f"{command[2]}: torch.compile took more than {COMPILE_SECONDS} s, and is left out")
        return False
    if done.returncode != 0:
        say(f"{command[2]}: torch.compile failed, and is left out:\n{done.stderr[-500:]}")
    return done.returncode == 0


def compare_on_gpu(workloads: list[str], torch: Torch, options: argparse.Namespace) -> None:
    """Prints one table. A ratio is the peer's step over Wick's."""
    plans = {workload: contenders(workload, None, options) for workload in workloads}
    say("compiling PyTorch's models, side by side")
    with ThreadPoolExecutor() as pool:
        compiled = list(pool.map(compiles, [commands.get("torch.compile") for commands in plans.values()]))
    copy = run_json(PYTHON, PEERS / "steps.py", "copy", "--device", "cuda", "--seconds", options.seconds)
    copied_bytes_a_ms = 2 * 4 * copy["parameters"] / copy["ms_per_step"]  # float32, read and written
    print(f"{copy['device']}, PyTorch {torch.version}, copy bandwidth {copied_bytes_a_ms / 1e6:.0f} GB/s")
    print(f"{'workload':14}{'Wick, ms':>10}{'eager':>9}{'compiled':>10}{'MiB':>8}{'eager':>8}  Wick reaches")
    for (workload, commands), is_compiled in zip(plans.items(), compiled, strict=True):
        if not is_compiled:
            commands.pop("torch.compile", None)
        results = measure(workload, commands, options.rounds)
        ms = {name: statistics.median(result["ms_per_step"] for result in runs) for name, runs in results.items()}
        wick, eager = results["Wick"][0], results["Python, fused"][0]
        ratios = [f"{ms[name] / ms['Wick']:.2f}x" if name in ms else "-" for name in ("Python, fused", "torch.compile")]
        reached = f"{wick['flops'] / ms['Wick'] / 1e9:.3g} TFLOP/s"
        if wick["bytes"]:
            reached = f"{wick['bytes'] / ms['Wick'] / copied_bytes_a_ms:.0%} of copy bandwidth"
        memory = f"{wick['device_mib']:8.0f}{eager['device_mib']:8.0f}"
        print(f"{workload:14}{ms['Wick']:10.4g}{ratios[0]:>9}{ratios[1]:>10}{memory}  {reached}", flush=True)
