"""The workloads of wick-bench in PyTorch, measured as measure.c measures. Prints a line of JSON."""

import argparse
import ctypes
import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import distributed, nn
from torch_models import mean_loss, model_named

WIDTH = 768
GPT2_BLOCK = [
    shape
    for rows, columns in ((3, 1), (1, 1), (4, 1), (1, 4))
    for shape in ([(WIDTH,), (WIDTH,)] if rows > 1 else []) + [(rows * WIDTH, columns * WIDTH), (rows * WIDTH,)]
]

# The inputs' shapes.
MODELS = {
    "tiny": [32, 64],
    "mlp": [128, 784],
    "resnet": [64, 1, 28, 28],
    "gpt": [16, 128],
    "resnet18": [8, 3, 224, 224],
    "mobilenet": [8, 3, 224, 224],
    "gpt2": [4, 256],
    "mlp-odd": [97, 619],
    "cnn-odd": [13, 3, 45, 51],
    "gpt-odd": [7, 101],
    "mlp-single": [1, 784],
    "resnet18-single": [1, 3, 224, 224],
    "gpt-single": [1, 128],
}
TENSOR_LISTS: dict[str, list[tuple[int, ...]]] = {
    "update-small": [(64 + 64 * (i % 8),) for i in range(1000)],
    "update-large": [(50257, WIDTH), (1024, WIDTH), *GPT2_BLOCK * 12, (WIDTH,), (WIDTH,)],
}


class Task(NamedTuple):
    """`prepare` runs before each step and is not timed."""

    prepare: Callable[[], object]
    step: Callable[[], object]
    parameters: list[Any]
    samples: int = 0


def adamw(parameters: list[Any]) -> Any:
    return torch.optim.AdamW(parameters, fused=True, capturable=parameters[0].is_cuda)


def updater(parameters: list[Any], optimizer: Any) -> Callable[[], None]:
    def update() -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()

    return update


def let_compiler_vectorise() -> None:
    """Where PyTorch links Sleef as a shared library, as conda-forge's does, the compiler's vector code cannot find it.
    Its trial of such code then fails, and it silently makes scalar code, which is slower than not compiling."""
    ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"), ctypes.RTLD_GLOBAL)
    importlib.import_module("torch._inductor.config").cpp.vec_isa_ok = True


def training_task(settings: argparse.Namespace) -> Task:
    shape = [settings.batch_size or MODELS[settings.workload][0], *MODELS[settings.workload][1:]]
    model = model_named(settings.workload.removesuffix("-single")).to(memory_format=torch.channels_last)
    model.train(settings.workload != "mlp-single")  # BatchNorm can take no statistics of one sample
    parameters = list(model.parameters())
    optimizer = adamw(parameters)
    if settings.workload.startswith("gpt"):
        classes = model.wte.num_embeddings
        batch = torch.randint(classes, (shape[0], settings.tokens or shape[1]))
        targets = torch.zeros_like(batch)
    else:
        classes = model[-1].out_features
        batch = torch.randn(shape)
        batch = batch.to(memory_format=torch.channels_last) if batch.dim() == 4 else batch
        targets = torch.zeros(shape[0], dtype=torch.int64)

    if distributed.is_initialized():
        model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)

    def float32_loss() -> Any:
        return mean_loss(model(batch), targets)

    mixed = settings.precision == "bf16"
    eager_loss = torch.autocast(settings.device, torch.bfloat16)(float32_loss) if mixed else float32_loss
    if settings.compile and settings.device == "cpu":
        let_compiler_vectorise()
    loss = torch.compile(eager_loss) if settings.compile else eager_loss
    update = updater(parameters, optimizer)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        update()

    # New labels keep the model from learning the batch by heart.
    return Task(lambda: targets.random_(0, classes), step, parameters, shape[0])


def update_task(shapes: list[tuple[int, ...]]) -> Task:
    parameters = [torch.full(shape, 0.5, requires_grad=True) for shape in shapes]
    grads = [torch.rand(shape) for shape in shapes]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad
    update = updater(parameters, adamw(parameters))
    # Clipping has brought the norm down to 1. Doubling it gives each step the same work.
    return Task(lambda: torch._foreach_mul_(grads, 2.0), update, parameters)


def copy_task() -> Task:
    """A copy of 1 GiB, for the device's bandwidth."""
    source, destination = torch.ones(2, 2**28)
    return Task(lambda: None, lambda: destination.copy_(source), [source])


def any_rank(goes_on: bool) -> bool:
    if not distributed.is_initialized():
        return goes_on
    votes = torch.tensor(int(goes_on))
    distributed.all_reduce(votes)
    return bool(votes)


def run_for(task: Task, wait: Callable[[], object], seconds: float, min_steps: int) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while any_rank(len(times) < min_steps or time.perf_counter() < end):
        task.prepare()
        wait()
        start = time.perf_counter()
        task.step()
        wait()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def peak_rss_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def parse_arguments(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=[*MODELS, *TENSOR_LISTS, "copy"])
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--tokens", type=int)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--compile", action="store_true", help="the model and the loss")
    parser.add_argument("--on-request", action="store_true", help="measure once for each line of standard input")
    parser.add_argument("--rendezvous", type=Path, help="under mpirun: a file through which the ranks find each other")
    return parser.parse_args(arguments)


def make_task(settings: argparse.Namespace) -> Task:
    torch.set_num_threads(settings.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False  # float32 means float32 on both sides
    with torch.device(settings.device):
        if settings.workload in MODELS:
            return training_task(settings)
        return update_task(TENSOR_LISTS[settings.workload]) if settings.workload in TENSOR_LISTS else copy_task()


def median_ms(task: Task, settings: argparse.Namespace) -> float:
    wait = torch.cuda.synchronize if settings.device == "cuda" else lambda: None
    if settings.compile:
        run_for(task, wait, 0, 1)  # compiling does not count as warming up
    run_for(task, wait, settings.seconds / 4, 1)
    return run_for(task, wait, settings.seconds, 3)


def main() -> None:
    settings = parse_arguments()
    rank, ranks = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0")), int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    if ranks > 1:
        distributed.init_process_group("gloo", settings.rendezvous.as_uri(), rank=rank, world_size=ranks)
    task = make_task(settings)
    for _ in sys.stdin if settings.on_request else ["once"]:
        ms_per_step = median_ms(task, settings)
        result = {
            "ms_per_step": ms_per_step,
            "samples_per_s": 1e3 * ranks * task.samples / ms_per_step,
            "rss_mib": peak_rss_mib(),
            "parameters": sum(parameter.numel() for parameter in task.parameters),
        }
        if rank == 0:
            print(json.dumps(result), flush=True)
    if ranks > 1:
        distributed.destroy_process_group()
        if rank == 0:
            settings.rendezvous.unlink(missing_ok=True)  # the next run may name the same file


if __name__ == "__main__":
    main()
