"""Runs the op table's questions in PyTorch: reads them from standard input (see answers.h).

The answers for rows/NAME.c go to NAME.txt in the folder that the one argument names.
"""

import json
import math
import runpy
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "bf16": torch.bfloat16,
    "i64": torch.int64,
    "u8": torch.uint8,
    "bool": torch.bool,
}
LETTERS = dict(zip(DTYPES.values(), "fdhiub"))
REFUSES, ACCEPTS = "-", "+"
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, OverflowError, AssertionError)


class Each:
    """each.add(a, b) calls Tensor.add on each entry of the lists. A list of one serves every entry."""

    def __getattr__(self, name: str) -> Callable[..., list[Tensor]]:
        def call(first: list[Tensor], *others: list[Tensor], **keywords: float) -> list[Tensor]:
            lists = [other * len(first) if len(other) == 1 else other for other in others]
            return [getattr(t, name)(*rest, **keywords) for t, *rest in zip(first, *lists, strict=True)]

        return call


def stable_topk(t: Tensor, k: int, dim: int, largest: bool) -> tuple[Tensor, Tensor]:
    """topk leaves the order of ties open; a stable sort gives the one that Wick promises."""
    values, indices = t.topk(k, dim, largest)
    if t.dim() > 0:
        indices = t.argsort(dim=dim, descending=largest, stable=True).narrow(dim, 0, k)
        values = t.gather(dim, indices)
    return values, indices


def set_data(t: Tensor, source: Tensor) -> Tensor:
    t.data = source
    return t


def wide(t: Tensor) -> Tensor:
    if not t.is_floating_point():
        raise TypeError("not a floating-point tensor")
    return t.double()


def total_norm(tensors: list[Tensor], p: float) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(torch.cat([wide(t.detach()).flatten() for t in tensors]), p)
    return norm if any(t.dtype == torch.float64 for t in tensors) else norm.float()


def channels(x: Tensor) -> Tensor:
    """[N, C, ...] as float64 [C, all else]."""
    return wide(x).transpose(0, 1).flatten(1)


def spread(t: Tensor | None, x: Tensor, default: float = 0) -> Tensor | float:
    """[C] as float64, shaped to broadcast against x."""
    return default if t is None else wide(t).view(x.shape[1], *[1] * (x.dim() - 2))


def batch_norm_stats(x: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    rows = channels(x)
    var, mean = torch.var_mean(rows, 1, correction=0) if rows.numel() else (rows.sum(1), rows.sum(1))
    return mean, (var + eps).rsqrt()


def batch_norm_gather_stats(
    means: Tensor,
    invstds: Tensor,
    counts: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor]:
    total = float(counts.sum())
    mean = counts.double() @ wide(means) / total
    squares = counts.double() @ (wide(invstds) ** -2 - eps + (wide(means) - mean) ** 2)
    if running_mean is not None and running_var is not None:
        running_mean.copy_(wide(running_mean).lerp(mean, momentum))
        running_var.copy_(wide(running_var).lerp(squares / (total - 1), momentum))
    return mean, (squares / total + eps).rsqrt()


def batch_norm_elemt(x: Tensor, weight: Tensor | None, bias: Tensor | None, mean: Tensor, invstd: Tensor) -> Tensor:
    return ((wide(x) - spread(mean, x)) * spread(invstd, x) * spread(weight, x, 1) + spread(bias, x)).to(x.dtype)


def batch_norm_backward_reduce(grad: Tensor, x: Tensor, mean: Tensor, invstd: Tensor) -> tuple[Tensor, ...]:
    sum_dy_xmu = channels(wide(grad) * (wide(x) - spread(mean, x))).sum(1)
    return channels(grad).sum(1), sum_dy_xmu, sum_dy_xmu * wide(invstd)


def batch_norm_backward_elemt(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    invstd: Tensor,
    weight: Tensor | None,
    sum_dy: Tensor,
    sum_dy_xmu: Tensor,
    counts: Tensor,
) -> Tensor:
    along = (wide(x) - spread(mean, x)) * spread(invstd, x) ** 2 * spread(sum_dy_xmu, x)
    centred = wide(grad) - (spread(sum_dy, x) + along) / float(counts.sum())
    return (centred * spread(invstd, x) * spread(weight, x, 1)).to(x.dtype)


# What a row's PyTorch call can name, besides its arguments. A rows/NAME.py adds its own NAMES.
NAMES = {
    "torch": torch,
    "F": torch.nn.functional,
    "math": math,
    "each": Each(),
    "stable_topk": stable_topk,
    "set_data_": set_data,
    "total_norm": total_norm,
    "batch_norm_stats": batch_norm_stats,
    "batch_norm_gather_stats": batch_norm_gather_stats,
    "batch_norm_elemt": batch_norm_elemt,
    "batch_norm_backward_reduce": batch_norm_backward_reduce,
    "batch_norm_backward_elemt": batch_norm_backward_elemt,
}
for helpers in sorted(Path(__file__).with_name("rows").glob("*.py")):
    NAMES |= runpy.run_path(str(helpers))["NAMES"]


def make_operand(spec: dict[str, Any]) -> Any:
    values = [float(word) for word in spec["values"].split()]
    if spec["kind"] == "dtype":
        return DTYPES[spec["dtype"]]
    if spec["kind"] == "scalar":
        return int(values[0]) if spec["dtype"] == "i64" else values[0]
    t = torch.tensor(values, dtype=torch.float64).reshape(spec["shape"]).to(DTYPES[spec["dtype"]], copy=True)
    return t.requires_grad_(bool(spec["wanted"]))


def make_argument(spec: dict[str, Any], operands: list[Any]) -> Any:
    number = float(spec["number"])
    own = operands[spec["first"] : spec["first"] + spec["count"]]
    return {
        "operand": own[0] if own else None,
        "list": own,
        "ints": tuple(spec["ints"]),
        "number": int(number) if number.is_integer() and abs(number) < 2**53 else number,
        "none": None,
    }[spec["kind"]]


def numbers_as_tensors(operands: list[Any]) -> list[Any]:
    """For an op that takes no number where Wick's takes a wk_scalar: tensors that promote as the numbers would."""
    tensor = next(t for t in operands if isinstance(t, Tensor))
    return [torch.tensor(t, dtype=torch.result_type(tensor, t)) if isinstance(t, int | float) else t for t in operands]


class Trial:
    """One call. Raises one of REFUSALS if PyTorch refuses it."""

    def __init__(self, question: dict[str, Any]) -> None:
        self.question = question
        self.leaves = [make_operand(spec) for spec in question["operands"]]
        destinations = question["arguments"][0]["count"] if question["in_place"] else 0
        self.operands = [t.clone() if i < destinations else t for i, t in enumerate(self.leaves)]
        try:
            returned = self.call(self.operands)
        except (AttributeError, *REFUSALS) as error:
            untyped = isinstance(error, AttributeError | TypeError)
            if not untyped or all(spec["kind"] != "scalar" for spec in question["operands"]):
                raise
            returned = self.call(numbers_as_tensors(self.operands))
        self.results: Sequence[Tensor] = [returned] if isinstance(returned, Tensor) else returned

    def call(self, operands: list[Any]) -> Any:
        text = self.question["call"].replace("(", "_(", 1) if self.question["in_place"] else self.question["call"]
        arguments = [make_argument(spec, operands) for spec in self.question["arguments"]]
        return eval(text, NAMES | dict(zip("abcdefghij", arguments)))

    def backward(self) -> None:
        """With the upstream gradients of trial.c."""
        outputs = [(k, t) for k, t in enumerate(self.results) if t.requires_grad]
        upstream = [
            (((torch.arange(t.numel()) * 5 + k + 5) % 7) / 4 - 0.625).to(t.dtype).view(t.shape) for k, t in outputs
        ]
        if outputs:
            torch.autograd.backward([t for _, t in outputs], upstream)


def text_of(t: Tensor, blank: bool = False) -> str:
    values = (t.new_zeros(t.shape) if blank else t.detach()).double().flatten().tolist()
    shape = ",".join(str(size) for size in t.shape)
    return " ".join([f"{LETTERS[t.dtype]}[{shape}]", *(f"{value + 0.0:.12g}" for value in values)])


def answer_values(trial: Trial) -> str:
    parts = [ACCEPTS, *(text_of(t, trial.question["random"]) for t in trial.results), "|"]
    try:
        trial.backward()
        missing = 0.0
    except REFUSALS:
        missing = math.nan
    for spec, leaf in zip(trial.question["operands"], trial.leaves):
        if spec["written"]:
            parts.append(text_of(leaf))
        elif spec["wanted"]:
            parts.append(text_of(torch.full_like(leaf, missing) if leaf.grad is None else leaf.grad))
    return " ".join(parts)


def answer_dtype(trial: Trial) -> str:
    return LETTERS[trial.results[0].dtype] if trial.results else ACCEPTS


def answer_survives(trial: Trial) -> str:
    torch.autograd.graph.increment_version([*trial.operands, *trial.results][trial.question["written"]].detach())
    trial.backward()
    return ACCEPTS


def main() -> None:
    # oneDNN's answers depend on the processor: with AVX-512, its GELU of infinity is NaN.
    torch.backends.mkldnn.set_flags(False)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    kinds: dict[str, Callable[[Trial], str]] = {
        "values": answer_values,
        "accepts": lambda _: ACCEPTS,
        "dtypes": answer_dtype,
        "survives": answer_survives,
    }
    files: dict[str, dict[str, str]] = {}
    for line in sys.stdin:
        question = json.loads(line)
        try:
            answer = kinds[question["kind"]](Trial(question))
        except REFUSALS:
            answer = REFUSES
        key, answers = question["key"], files.setdefault(question["file"], {})
        answers[key] = answer if question["kind"] == "values" else answers.get(key, "") + answer
    heading = f"# PyTorch {torch.__version__.split('+')[0]}'s answers, by `scripts/parity --update`.\n"
    for name, answers in files.items():
        lines = [f"{key}\t{answers[key]}\n" for key in sorted(answers)]
        Path(sys.argv[1], name).with_suffix(".txt").write_text(heading + "".join(lines))


if __name__ == "__main__":
    main()
