"""Building the two sides, and running them in turn."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "bench" / "peers"
PYTHON = os.environ.get("PYTHON", "python3")
# On the CPU it runs only when it is named, as it is. A GPU gets a batch that fills it, in mixed precision.
LARGE_MODEL = "gpt2"
LARGE_MODEL_ON_GPU = ["--precision", "bf16", "--batch-size", "8", "--tokens", "1024"]

Result = dict[str, Any]


class Torch(NamedTuple):
    version: str
    includes: list[str]
    libraries: list[str]
    cxx11_abi: int


def run(*command: object) -> str:
    """Returns the command's output, or ends the script with all that it printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        sys.exit(f"compare: cannot run {words[0]}: {error.strerror}")
    if done.returncode != 0:
        sys.exit(f"{done.stdout}{done.stderr}compare: {words[0]} failed with status {done.returncode}")
    return done.stdout


def run_json(*command: object) -> Any:
    return json.loads(run(*command).splitlines()[-1])


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def find_torch() -> Torch:
    if run(PYTHON, "-c", "import importlib.util; print(bool(importlib.util.find_spec('torch')))").strip() != "True":
        sys.exit(f"compare: {PYTHON} has no PyTorch. Set PYTHON to a Python that has.")
    imports = "import json, torch, torch.utils.cpp_extension as cpp"
    facts = "torch.__version__, cpp.include_paths(), cpp.library_paths(), int(torch.compiled_with_cxx11_abi())"
    return Torch(*run_json(PYTHON, "-c", f"{imports}; print(json.dumps([{facts}]))"))


def build_wick(build: Path, targets: list[str]) -> None:
    say("building Wick")
    cache = build / "CMakeCache.txt"
    if not cache.exists():
        run("cmake", "-S", ROOT, "-B", build, "-DCMAKE_BUILD_TYPE=Release", "-DWICK_BUILD_TESTS=OFF")
    settings = cache.read_text().splitlines()
    if "CMAKE_BUILD_TYPE:STRING=Release" not in settings or "WICK_SANITIZE:STRING=" not in settings:
        sys.exit(f"compare: {build} is not a plain Release build. Name another folder with --build.")
    run("cmake", "-S", ROOT, "-B", build, "-DWICK_BUILD_BENCH=ON", "-DWICK_BUILD_PROGRAMS=ON")
    run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)), "--target", *targets)


def contenders(workload: str, libtorch: Path | None, options: argparse.Namespace) -> dict[str, list[object]]:
    arguments = [workload, "--threads", options.threads, "--seconds", options.seconds, "--device", options.device]
    if workload == LARGE_MODEL and options.device == "cuda":
        arguments += LARGE_MODEL_ON_GPU
    python = [PYTHON, PEERS / "steps.py", *arguments]
    commands: dict[str, list[object]] = {
        "Wick": [options.build / "bin" / "wick-bench", *arguments],
        "Python, fused": python,
    }
    if libtorch and workload != LARGE_MODEL:
        commands["libtorch, fused"] = [libtorch, workload, options.threads, options.seconds, "fused"]
    # libtorch's unfused AdamW makes many passes over memory, which would only lengthen the run.
    if libtorch and workload not in ("update-large", LARGE_MODEL):
        commands["libtorch, stock"] = [libtorch, workload, options.threads, options.seconds, "stock"]
    if options.compile and not workload.startswith("update"):
        commands["torch.compile"] = [*python, "--compile"]
    return commands


def measure(workload: str, commands: dict[str, list[object]], rounds: int) -> dict[str, list[Result]]:
    results: dict[str, list[Result]] = {name: [] for name in commands}
    for round_index in range(rounds):
        say(f"{workload}: round {round_index + 1} of {rounds}")
        for name, command in commands.items():
            results[name].append(run_json(*command))
    wick = results["Wick"][0]
    for name, runs in results.items():
        if runs[0]["parameters"] != wick["parameters"]:
            sys.exit(f"compare: {workload} has {runs[0]['parameters']} parameters in {name}, not {wick['parameters']}")
    return results
