"""The workloads of wick-bench in PyTorch, measured as measure.c measures. Prints one line of JSON."""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

CLASSES = 10
WIDTH = 768
GPT2_BLOCK = [
    shape
    for rows, columns in ((3, 1), (1, 1), (4, 1), (1, 4))
    for shape in ([(WIDTH,), (WIDTH,)] if rows > 1 else []) + [(rows * WIDTH, columns * WIDTH), (rows * WIDTH,)]
]

# The batch size and the layers' widths.
MODELS = {"tiny": (32, [64, 64]), "mlp": (128, [784, 512, 256])}
TENSOR_LISTS: dict[str, list[tuple[int, ...]]] = {
    "update-small": [(64 + 64 * (i % 8),) for i in range(1000)],
    "update-large": [(50257, WIDTH), (1024, WIDTH), *GPT2_BLOCK * 12, (WIDTH,), (WIDTH,)],
}


class Task(NamedTuple):
    """`prepare` runs before each step and is not timed; workloads.c gives the reasons for it."""

    prepare: Callable[[], object]
    step: Callable[[], object]
    parameters: list[Any]


def updater(parameters: list[Any], optimizer: Any) -> Callable[[], None]:
    def update() -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()

    return update


def training_task(batch_size: int, widths: list[int], compiled: bool) -> Task:
    layers: list[Any] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Linear(widths[-1], CLASSES))
    parameters = list(model.parameters())
    optimizer = torch.optim.AdamW(parameters, fused=True)
    batch = torch.randn(batch_size, widths[0])
    targets = torch.zeros(batch_size, dtype=torch.int64)

    def eager_loss() -> Any:
        return nn.functional.cross_entropy(model(batch), targets)

    loss = torch.compile(eager_loss) if compiled else eager_loss
    update = updater(parameters, optimizer)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        update()

    return Task(lambda: targets.random_(0, CLASSES), step, parameters)


def update_task(shapes: list[tuple[int, ...]]) -> Task:
    parameters = [torch.full(shape, 0.5, requires_grad=True) for shape in shapes]
    grads = [torch.rand(shape) for shape in shapes]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad
    update = updater(parameters, torch.optim.AdamW(parameters, fused=True))
    return Task(lambda: torch._foreach_mul_(grads, 2.0), update, parameters)


def run_for(task: Task, seconds: float, min_steps: int) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < min_steps or time.perf_counter() < end:
        task.prepare()
        start = time.perf_counter()
        task.step()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def peak_rss_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*MODELS, *TENSOR_LISTS])
    parser.add_argument("threads", type=int)
    parser.add_argument("seconds", type=float)
    parser.add_argument("mode", choices=["eager", "compile"], help="compile: the model and the loss")
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    if arguments.workload in MODELS:
        task = training_task(*MODELS[arguments.workload], arguments.mode == "compile")
    else:
        task = update_task(TENSOR_LISTS[arguments.workload])
    run_for(task, 0, 1)  # compiling does not count as warming up
    run_for(task, arguments.seconds / 4, 1)
    ms_per_step = run_for(task, arguments.seconds, 5)
    parameters = sum(parameter.numel() for parameter in task.parameters)
    print(json.dumps({"ms_per_step": ms_per_step, "rss_mib": peak_rss_mib(), "parameters": parameters}))


if __name__ == "__main__":
    main()
