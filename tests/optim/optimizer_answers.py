"""Runs optimizers, schedules and EMA in PyTorch, and prints each case with its results, for pytorch.c to replay.

With `stored` it prints the few cases of answers.txt. With `thorough` it prints every combination of options, for a
file that OPTIM_ANSWERS names to test_optim.
"""

import itertools
import math
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any
from unittest import mock

import torch
from torch.optim import lr_scheduler, swa_utils

Options = dict[str, Any]

# PyTorch's state_dict also records which of its implementations is to run.
SWITCHES = {"params", "foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay"}
ADJUSTMENTS = {None: 0, "original": 0, "match_rms_adamw": 1, "spectral_unclamped": 2}
STRATEGIES = {"cos": 0, "linear": 1}
PARTS = {"betas": ("beta1", "beta2"), "ns_coefficients": ("ns_a", "ns_b", "ns_c")}

ADAM: Options = {"lr": 0.05, "betas": (0.6, 0.8), "eps": 1e-3, "weight_decay": 0.2, "amsgrad": True, "maximize": True}
UNUSUAL: dict[str, Options] = {
    "SGD": {"lr": 0.05, "momentum": 0.8, "dampening": 0.3, "nesterov": True, "weight_decay": 0.2, "maximize": True},
    "Adam": ADAM,
    "AdamW": ADAM,
    "RMSprop": {"alpha": 0.8, "eps": 1e-3, "weight_decay": 0.2, "momentum": 0.7, "centered": True, "maximize": True},
    "Adagrad": {"lr_decay": 0.1, "weight_decay": 0.2, "initial_accumulator_value": 0.5, "eps": 1e-3, "maximize": True},
    "Muon": {
        "lr": 0.05,
        "weight_decay": 0.3,
        "momentum": 0.7,
        "nesterov": False,
        "ns_coefficients": (1.875, -1.25, 0.375),
        "ns_steps": 3,
        "eps": 4.0,
    },
}


def say(command: str, *words: Any) -> None:
    print(command, *(word if isinstance(word, str) else f"{float(word):.14g}" for word in words))


def values(shape: tuple[int, ...], seed: int, dtype: torch.dtype) -> torch.Tensor:
    """As in pytorch.c."""
    numbers = [math.sin(0.37 * (i + 1) * (i + seed) + seed) * (1 + seed % 3) for i in range(math.prod(shape))]
    return torch.tensor(numbers, dtype=torch.float64).reshape(shape).to(dtype)


def begin(kind: str, options: Options, dtype: torch.dtype, shape: tuple[int, int]) -> Any:
    say("optimizer", kind, str(dtype).removeprefix("torch."), *shape)
    for name, value in options.items():
        for part, number in zip(PARTS[name], value, strict=True) if name in PARTS else [(name, value)]:
            say("set", part, ADJUSTMENTS[number] if name == "adjust_lr_fn" else number)
    parameters = [values(s, k, dtype).requires_grad_() for k, s in enumerate([shape, shape[::-1], shape])]
    return getattr(torch.optim, kind)(parameters, **options)


def train(optimizer: Any, steps: int, max_norm: float = 0, after: Any = None) -> None:
    """Parameter 1 has no gradient in every third step."""
    say("train", steps, max_norm)
    parameters = optimizer.param_groups[0]["params"]
    for step in range(steps):
        for k, p in enumerate(parameters):
            p.grad = None if k == 1 and step % 3 == 1 else values(p.shape, 3 + k + 4 * step, p.dtype)
        if max_norm:
            torch.nn.utils.clip_grad_norm_(parameters, max_norm)
        optimizer.step()
        if after:
            after()


def entries(prefix: str, value: Any) -> Iterator[tuple[str, list[float]]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in SWITCHES:
                yield from entries(f"{prefix}/{key}", ADJUSTMENTS[item] if key == "adjust_lr_fn" else item)
    else:
        yield prefix[1:], torch.as_tensor(value, dtype=torch.float64).detach().flatten().tolist()


def expect(tolerance: float, state: Options) -> None:
    say("tolerance", tolerance)
    for name, numbers in entries("", state):
        say("expect", name, *numbers)


def optimizer_case(
    kind: str,
    options: Options,
    dtype: torch.dtype,
    shape: tuple[int, int],
    steps: int,
    max_norm: float,
    exact: bool = True,
) -> None:
    optimizer = begin(kind, options, dtype, shape)
    full_precision = kind == "Muon" and exact
    if full_precision:
        say("set", "full_precision", 1)
    with mock.patch.object(torch.Tensor, "bfloat16", lambda t: t.clone()) if full_precision else nullcontext():
        train(optimizer, steps, max_norm)
    # In bfloat16, PyTorch rounds after each op and Wick once a step. Muon's iteration magnifies one such rounding.
    tolerance = {torch.float64: 1e-12, torch.float32: 2e-5, torch.bfloat16: 3e-2}[dtype] if exact else 5e-3
    expect(tolerance, {"parameters": optimizer.param_groups[0]["params"], **optimizer.state_dict()})
    say("complete")


def subsets(options: Options) -> Iterator[Options]:
    for chosen in itertools.product([False, True], repeat=len(options)):
        yield dict(itertools.compress(options.items(), chosen))


def is_valid(kind: str, options: Options) -> bool:
    return kind != "SGD" or "nesterov" not in options or ("momentum" in options and "dampening" not in options)


def without(options: Options, *names: str) -> Options:
    return {name: value for name, value in options.items() if name not in names}


def optimizer_cases(thorough: bool) -> None:
    for kind, unusual in UNUSUAL.items():
        shape = (5, 9) if thorough else (2, 3) if kind == "Muon" else (1, 2)
        choices: Iterable[Options] = subsets(unusual) if thorough else [{}, unusual]
        if kind == "SGD" and not thorough:
            choices = [{}, without(unusual, "nesterov"), without(unusual, "dampening")]
        for i, options in enumerate(o for o in choices if is_valid(kind, o)):
            optimizer_case(kind, options, torch.float64, shape, 60 if thorough else 12, 2.5 * (i.bit_count() % 2))
            if thorough:
                optimizer_case(kind, options, torch.float32, shape, 12, 2.5 * (i % 2))
        if thorough:
            optimizer_case(kind, {"lr": 0.05}, torch.bfloat16, shape, 3, 0)
    for adjustment in ["match_rms_adamw", "spectral_unclamped", "original"][: 3 if thorough else 2]:
        optimizer_case("Muon", {"adjust_lr_fn": adjustment}, torch.float64, (2, 3), 4, 0)
    for shape in [(2, 3), (16, 16), (40, 7), (1, 5)][: 4 if thorough else 1]:
        optimizer_case("Muon", {"lr": 0.02}, torch.float32, shape, 5, 0, exact=False)


def scheduler(optimizer: Any, kind: str, *numbers: Any) -> Any:
    """The optimizer's rate is 0.5."""
    say("schedule", kind, *numbers)
    makers: dict[str, Any] = {
        "constant": lambda factor: lr_scheduler.ConstantLR(optimizer, factor, 10**9),
        "linear": lambda steps, start, end: lr_scheduler.LinearLR(optimizer, start, end, steps),
        "cosine": lambda steps, final: lr_scheduler.CosineAnnealingLR(optimizer, steps, 0.5 * final),
        "restarts": lambda steps, by, final: lr_scheduler.CosineAnnealingWarmRestarts(
            optimizer, steps, by, 0.5 * final
        ),
        "polynomial": lambda steps, power: lr_scheduler.PolynomialLR(optimizer, steps, power),
        "step": lambda size, gamma: lr_scheduler.StepLR(optimizer, size, gamma),
        "multi_step": lambda gamma, *milestones: lr_scheduler.MultiStepLR(optimizer, milestones, gamma),
        "exponential": lambda gamma: lr_scheduler.ExponentialLR(optimizer, gamma),
    }
    return makers[kind](*numbers)


def follow(optimizer: Any, schedule: Any, steps: int) -> None:
    """Prints the rates, and the parameters after training with them, which also shows any cycle of the momentum."""
    rates = []

    def advance() -> None:
        rates.append(optimizer.param_groups[0]["lr"])
        schedule.step()

    train(optimizer, steps, after=advance)
    say("rates", *rates)
    expect(1e-11, {"parameters": {0: optimizer.param_groups[0]["params"][0]}})


def begin_schedule(kind: str = "SGD") -> Any:
    return begin(kind, {"lr": 0.5}, torch.float64, (1, 2))


def one_cycle_case(kind: str, steps: int, options: Options) -> None:
    optimizer = begin_schedule(kind)
    say("one_cycle", steps)
    for name, value in options.items():
        say("cycle_option", name, STRATEGIES[value] if name == "anneal_strategy" else value)
    follow(optimizer, lr_scheduler.OneCycleLR(optimizer, 0.5, steps, **options), steps)


def warmup_cases(n: int) -> None:
    optimizer = begin_schedule()
    parts = [scheduler(optimizer, "linear", n, 0.25, 1), scheduler(optimizer, "exponential", 0.9)]
    say("sequential", n)
    follow(optimizer, lr_scheduler.SequentialLR(optimizer, parts, [n]), 3 * n)

    optimizer = begin_schedule()
    parts = [lr_scheduler.LinearLR(optimizer, 0.25, 1, n), scheduler(optimizer, "cosine", 2 * n, 0.1)]
    say("warmup", n, 0.25)
    follow(optimizer, lr_scheduler.SequentialLR(optimizer, parts, [n]), 3 * n + 1)

    for strategy, number in STRATEGIES.items():
        optimizer = begin_schedule()
        say("warmup_stable_decay", n, 2, n + 1, number, 0.25, 0.1)
        parts = [
            lr_scheduler.LinearLR(optimizer, 0.25, 1, n),
            lr_scheduler.ConstantLR(optimizer, 1),
            lr_scheduler.CosineAnnealingLR(optimizer, n + 1, 0.05)
            if strategy == "cos"
            else lr_scheduler.LinearLR(optimizer, 1, 0.1, n + 1),
        ]
        follow(optimizer, lr_scheduler.SequentialLR(optimizer, parts, [n, n + 2]), 2 * n + 4)


def schedule_cases(thorough: bool) -> None:
    cycle = {
        "pct_start": 0.25,
        "anneal_strategy": "linear",
        "three_phase": True,
        "base_momentum": 0.5,
        "max_momentum": 0.7,
        "div_factor": 4.0,
        "final_div_factor": 10.0,
    }
    for n in [3, 1, 7, 100] if thorough else [3]:
        simple: list[tuple[Any, ...]] = [
            ("constant", 0.3), ("linear", 2 * n, 0.2, 0.7), ("cosine", 4 * n - 1, 0.1), ("restarts", n, 1, 0), ("restarts", n, 2, 0.1),
            ("polynomial", 3 * n, 1.5), ("step", n, 0.5), ("multi_step", 0.5, 3 * n, 0, n, n), ("exponential", 0.95),
        ]  # fmt: skip
        for kind, *numbers in simple:
            optimizer = begin_schedule()
            follow(optimizer, scheduler(optimizer, kind, *numbers), 4 * n)
        warmup_cases(n)
    for kind, steps in (
        itertools.product(["SGD", "AdamW", "RMSprop"], [11, 50]) if thorough else [("SGD", 11), ("AdamW", 11)]
    ):
        for options in [*(subsets(cycle) if thorough else [{}, cycle]), {"cycle_momentum": False}]:
            one_cycle_case(kind, steps, options)


def plateau_cases(thorough: bool) -> None:
    unusual = {
        "mode": "max",
        "threshold_mode": "abs",
        "factor": 0.5,
        "patience": 1,
        "threshold": 0.3,
        "cooldown": 2,
        "min_lr": 0.05,
        "eps": 0.02,
    }
    metrics = [
        round(2 + math.sin(i * i) * (1 + i / 40), 2) if i != 5 else math.nan for i in range(200 if thorough else 30)
    ]
    for options in subsets(unusual) if thorough else [{}, unusual, without(unusual, "mode", "threshold_mode", "eps")]:
        optimizer = begin_schedule()
        for name, value in options.items():
            say("plateau_option", name, 1 if isinstance(value, str) else value)
        plateau = lr_scheduler.ReduceLROnPlateau(optimizer, **options)  # type: ignore[arg-type, unused-ignore]
        rates = []
        for metric in metrics:
            plateau.step(metric)
            rates.append(optimizer.param_groups[0]["lr"])
        say("plateau", *metrics)
        say("rates", *rates)
        names = ["best", "num_bad_epochs", "cooldown_counter", "last_epoch"]
        expect(0, {"plateau": {name: plateau.state_dict()[name] for name in names}})


def ema_case(decay: float, steps: int) -> None:
    optimizer = begin_schedule()
    model = torch.nn.ParameterList(torch.nn.Parameter(p) for p in optimizer.param_groups[0]["params"])
    ema = swa_utils.AveragedModel(model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(decay))
    say("ema", decay)
    train(optimizer, steps, after=lambda: ema.update_parameters(model))
    expect(1e-12, {"ema": {"n_averaged": ema.n_averaged, "averages": list(ema.module.parameters())}})


def main() -> None:
    if sys.argv[1:] not in (["stored"], ["thorough"]):
        sys.exit(__doc__)
    thorough = sys.argv[1] == "thorough"
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    print(f"# PyTorch {torch.__version__}, from optimizer_answers.py {sys.argv[1]}")
    optimizer_cases(thorough)
    schedule_cases(thorough)
    plateau_cases(thorough)
    for decay in [0.9, 0, 0.3, 0.999, 1][: 5 if thorough else 1]:
        ema_case(decay, 100 if thorough else 8)


if __name__ == "__main__":
    main()
