"""Building the two sides, and running them in turn."""

import contextlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "bench" / "peers"
PYTHON = os.environ.get("PYTHON", "python3")
# With this flag steps.py stays for all rounds, since it takes seconds to start, and more to load a compiled model.
ON_REQUEST = "--on-request"

Command = list[object]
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


@contextlib.contextmanager
def side(command: Command) -> Iterator[Callable[[], Result]]:
    """Gives a function that takes one round's measurement."""
    if ON_REQUEST not in command:
        yield lambda: run_json(*command)
        return
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def request() -> Any:
            assert process.stdin and process.stdout
            with contextlib.suppress(BrokenPipeError):
                os.write(process.stdin.fileno(), b"\n")
            line = process.stdout.readline()
            return json.loads(line) if line else sys.exit(f"compare: status {process.wait()} from {' '.join(words)}")

        yield request


def measure(
    workload: str, commands: dict[str, Command], rounds: int, patience: float = math.inf
) -> dict[str, list[Result]]:
    """Runs the sides in turn. It ends early, before a round that would take it past `patience` seconds of steps."""
    results: dict[str, list[Result]] = {name: [] for name in commands}
    with contextlib.ExitStack() as running:
        sides: dict[str, Callable[[], Result]] = {}
        for round_index in range(rounds):
            say(f"{workload}: round {round_index + 1}")
            for name, command in commands.items():
                if name not in sides:  # a side that is starting up would disturb another's measurement
                    sides[name] = running.enter_context(side(command))
                results[name].append(sides[name]())
            spent = sum(least_seconds(result) for runs in results.values() for result in runs)
            if spent * (round_index + 2) / (round_index + 1) > patience:
                break
    wick = results["Wick"][0]
    for name, runs in results.items():
        if runs[0]["parameters"] != wick["parameters"]:
            sys.exit(f"compare: {workload} has {runs[0]['parameters']} parameters in {name}, not {wick['parameters']}")
    return results


def least_seconds(result: Result) -> float:
    """However short a round is asked to be, it takes one step to warm up and times three."""
    return 4 * float(result["ms_per_step"]) / 1e3


def table_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def table_head(*titles: str) -> None:
    """Starts a table in Markdown."""
    print()
    table_row(*titles)
    print("|---" * len(titles) + "|")
