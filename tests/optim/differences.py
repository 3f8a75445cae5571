"""Confirms in PyTorch what docs/pytorch-differences.md says of its optimizers, clipping and schedules."""

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.utils import clip_grad_norm_


def with_grad(*grad: float) -> Any:
    p = torch.ones(len(grad), requires_grad=True)
    p.grad = torch.tensor(grad, dtype=torch.float32)
    return p


def fails(action: Callable[[], object]) -> bool:
    try:
        action()
    except RuntimeError:
        return True
    return False


def a_total_norm_is_a_norm_of_norms() -> bool:
    return bool(clip_grad_norm_([with_grad(2, -4), with_grad(1)], 1, 0) == 2)


def an_empty_gradient_is_an_error_for_an_infinite_p() -> bool:
    return fails(lambda: clip_grad_norm_([with_grad(), with_grad(3, -4)], 1, math.inf))


def a_norm_that_is_not_finite_overwrites_the_gradients() -> bool:
    p = with_grad(3)
    clip_grad_norm_([with_grad(math.inf, 2), p], 1)
    return bool(p.grad == 0)


def a_negative_max_norm_reverses_the_gradients() -> bool:
    p = with_grad(3)
    clip_grad_norm_([p], -1)
    return bool(p.grad < 0)


def a_parameter_listed_twice_counts_twice() -> bool:
    p = with_grad(3, 4)
    torch.optim.SGD([p, p], lr=1).step()
    return bool(p.tolist() == [-5, -7]) and math.isclose(clip_grad_norm_([p, p], 1), 5 * math.sqrt(2), rel_tol=1e-6)


def a_step_can_write_a_gradient() -> bool:
    p = with_grad(2)
    torch.optim.SGD([p], momentum=0.5, nesterov=True, foreach=True).step()
    return bool(p.grad == 3)


def a_fused_step_does_not_invalidate_a_saved_parameter() -> bool:
    p = with_grad(2)
    square = p * p
    torch.optim.SGD([p], lr=1, fused=True).step()
    return bool(torch.autograd.grad(square, p)[0] == -2)


def resuming_a_schedule_depends_on_the_order() -> bool:
    def make() -> Any:
        return torch.optim.SGD([with_grad(1)], lr=1)

    optimizer = make()
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 0.25, 1, 6)
    for _ in range(3):
        optimizer.step()
        schedule.step()
    resumed = make()
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    torch.optim.lr_scheduler.LinearLR(resumed, 0.25, 1, 6).load_state_dict(schedule.state_dict())
    return bool(resumed.param_groups[0]["lr"] != optimizer.param_groups[0]["lr"])


def a_cosine_rises_again_after_its_end() -> bool:
    optimizer = torch.optim.SGD([with_grad(1)], lr=1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2)
    for _ in range(4):
        schedule.step()
    return math.isclose(optimizer.param_groups[0]["lr"], 1)


def adagrad_ignores_a_groups_initial_accumulator_value() -> bool:
    p = with_grad(1)
    optimizer = torch.optim.Adagrad([{"params": [p], "initial_accumulator_value": 5}])
    optimizer.step()
    return bool(optimizer.state[p]["sum"] == 1)


def muon_without_nesterov_normalises_a_bfloat16_momentum_buffer() -> bool:
    p = torch.ones(1, 1, dtype=torch.bfloat16, requires_grad=True)
    p.grad = torch.full_like(p, 8)
    optimizer = torch.optim.Muon([p], momentum=0.5, nesterov=False)
    optimizer.step()
    return bool(optimizer.state[p]["momentum_buffer"] == 1)


CLAIMS = [
    a_total_norm_is_a_norm_of_norms,
    an_empty_gradient_is_an_error_for_an_infinite_p,
    a_norm_that_is_not_finite_overwrites_the_gradients,
    a_negative_max_norm_reverses_the_gradients,
    a_parameter_listed_twice_counts_twice,
    a_step_can_write_a_gradient,
    a_fused_step_does_not_invalidate_a_saved_parameter,
    resuming_a_schedule_depends_on_the_order,
    a_cosine_rises_again_after_its_end,
    adagrad_ignores_a_groups_initial_accumulator_value,
    muon_without_nesterov_normalises_a_bfloat16_momentum_buffer,
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    untrue = [claim.__name__ for claim in CLAIMS if not claim()]
    print(f"{len(CLAIMS) - len(untrue)} of {len(CLAIMS)} differences confirmed", *untrue, sep="\nnot so: ")
    raise SystemExit(bool(untrue))
