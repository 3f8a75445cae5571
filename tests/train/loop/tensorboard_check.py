"""A killed and resumed run's event file, in TensorBoard's own reader. scripts/interop runs it, with the programs' folder."""

import json
import random
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CLASSIFY = Path(sys.argv[1]).resolve() / "wick-classify"
SAVE_EVERY = 500

Scalars = dict[str, list[tuple[int, float]]]


def write_table(path: Path) -> None:
    generator = random.Random(0)
    points = [(generator.gauss(0, 1), generator.gauss(0, 1)) for _ in range(400)]
    path.write_text("x,y,side\n" + "".join(f"{x:.4f},{y:.4f},{'ab'[x * y > 0]}\n" for x, y in points))


def start(run: Path) -> subprocess.Popen[bytes]:
    flags = {
        "data": run.parent / "points.csv",
        "label": "side",
        "epochs": 50,
        "log-every": 1,
        "checkpoint-every": SAVE_EVERY,
        "checkpoint": run.with_suffix(".h5"),
        "metrics": run.with_suffix(".jsonl"),
        "tensorboard": run,
    }
    command = [
        str(CLASSIFY),
        "--resume",
        *(word for name, value in flags.items() for word in (f"--{name}", str(value))),
    ]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def scalars_of(reader: EventAccumulator) -> Scalars:
    reader.Reload()
    return {tag: [(event.step, event.value) for event in reader.Scalars(tag)] for tag in reader.Tags()["scalars"]}


def scalars_in_lines(path: Path) -> Scalars:
    scalars: Scalars = {}
    for line in map(json.loads, path.read_text().splitlines()):
        step = line.pop("step")
        for name, value in line.items():
            scalars.setdefault(name, []).append((step, struct.unpack("f", struct.pack("f", value))[0]))
    return scalars


def kill_between_saves(run: Path) -> None:
    process = start(run)
    lines = run.with_suffix(".jsonl")
    while not lines.exists() or f'"step":{SAVE_EVERY + 50},' not in lines.read_text():
        assert process.poll() is None, "the run ended before it could be killed"
        time.sleep(0.002)
    process.kill()
    assert process.wait() == -signal.SIGKILL


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        unbroken, resumed = Path(name, "unbroken"), Path(name, "resumed")
        write_table(Path(name, "points.csv"))
        assert start(unbroken).wait() == 0
        expected = scalars_in_lines(unbroken.with_suffix(".jsonl"))
        assert {"loss", "lr", "grad_norm", "val_loss", "val_accuracy"} <= expected.keys()

        kill_between_saves(resumed)
        keep_all = {"scalars": 0}
        watching = EventAccumulator(str(resumed), size_guidance=keep_all)
        seen = scalars_of(watching)["loss"]
        assert len(seen) > SAVE_EVERY and seen == expected["loss"][: len(seen)]
        assert start(resumed).wait() == 0
        assert scalars_of(watching) == expected, "a reader that watched across the resume"
        assert scalars_of(EventAccumulator(str(resumed), size_guidance=keep_all)) == expected, "a new reader"
        print(f"TensorBoard reads all {sum(map(len, expected.values()))} scalars of a run killed at step {len(seen)}")


main()
