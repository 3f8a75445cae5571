"""Runs the random programs that `random_programs script` prints in PyTorch, and compares it with Wick.

Wick has matched the oracle by then, so this checks the oracle too. It fails where PyTorch accepts a step that Wick
refuses, or gives other values, unless docs/pytorch-differences.md lists the case.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

# Refusals that PyTorch need not share, in program.c's words.
STRICTER = {
    "the destination overlaps itself",
    "as_strided leaves its base",
    "the base overlaps itself",
    "the base holds a leaf",
    "a restricted view is older than its leaf",
    "a leaf changes shape",
}


class Mismatch(Exception):
    pass


def array(shape: list[int], *values: float) -> Tensor:
    return torch.tensor(values, dtype=torch.float64).view(shape).clone()


def expect(actual: Tensor | None, expected: Tensor) -> None:
    actual = torch.zeros_like(expected) if actual is None else actual.detach()
    scale = 1 + float(expected.abs().sum())
    if actual.shape != expected.shape or not torch.allclose(actual, expected, rtol=0, atol=1e-8 * scale):
        raise Mismatch(f"PyTorch has {actual.tolist()}, and the oracle {expected.tolist()}")


def backward(
    *pairs: tuple[Tensor, Tensor], directions: dict[Tensor, Tensor] | None = None, retain_graph: bool = False
) -> None:
    """Backward from (output, upstream) pairs. With `directions`, leaves get the Hessian times those."""
    if directions is not None:
        outputs, upstream = zip(*pairs)
        grads = torch.autograd.grad(outputs, list(directions), upstream, create_graph=True, allow_unused=True)
        pairs = tuple((g, d) for g, d in zip(grads, directions.values()) if g is not None and g.requires_grad)
    if pairs:
        outputs, upstream = zip(*pairs)
        torch.autograd.backward(outputs, upstream, retain_graph=retain_graph)


def foreach(name: str, *lists: list[Tensor], **keywords: float) -> list[Tensor]:
    """As Wick defines it. PyTorch's own foreach ops lose gradients where two entries share a base."""
    first, *others = lists
    written = {t.untyped_storage().data_ptr() for t in first if name.endswith("_")}
    copies = [[t.clone() if t.untyped_storage().data_ptr() in written else t for t in other] for other in others]
    return [getattr(t, name)(*rest, **keywords) for t, *rest in zip(first, *copies)]


def cat(a: Tensor, b: Tensor, dim: int, out: Tensor | None = None) -> Tensor:
    return torch.cat([a, b], dim, out=out)


NAMES = {name: getattr(torch, name) for name in dir(torch) if not name.startswith("_")} | {
    "array": array,
    "expect": expect,
    "backward": backward,
    "foreach": foreach,
    "cat": cat,
    "slice": torch.ops.aten.slice,
}


@dataclass
class Step:
    text: str
    refusals: list[str]  # Wick's reasons; none if it went through
    fault: str | None  # the latest case so far that PyTorch is known to get wrong
    expectations: list[str] = field(default_factory=list)

    def run(self, names: dict[str, Any], judged: bool = True) -> None:
        for line in [self.text, *(self.expectations if judged else [])]:
            exec(line, NAMES, names)  # noqa: S102 (the text is our own generator's)


def read_programs(lines: Iterator[str]) -> Iterator[tuple[str, list[Step]]]:
    title, fault = "", None
    steps: list[Step] = []
    for line in lines:
        if line.startswith("# seed"):
            if steps:
                yield title, steps
            title, steps, fault = line.strip(), [], None
        elif line.startswith("# fault: "):
            fault = line.removeprefix("# fault: ").strip()
        elif line.startswith(" "):
            steps[-1].expectations.append(line.strip())
        else:
            text, *refusals = line.strip().split("  # refused: ")
            steps.append(Step(text, refusals, fault))
    if steps:
        yield title, steps


def try_refused_step(earlier: list[Step], step: Step) -> str:
    """Runs it on a copy of the program, since PyTorch may go through with it."""
    names: dict[str, Any] = {}
    for accepted in earlier:
        accepted.run(names, judged=False)
    try:
        step.run(names)
    except RuntimeError:
        return "steps that both refuse"
    except Mismatch:
        return "steps that Wick refuses and PyTorch gets wrong"
    listed = [reason for reason in step.refusals if reason in STRICTER]
    if not listed and not step.fault:
        raise Mismatch("PyTorch accepts it")
    return f"steps that only Wick refuses: {listed[0] if listed else f'after {step.fault}'}"


def replay(steps: list[Step], counts: Counter[str]) -> str:
    """Returns how the program ends. Raises Mismatch for a difference that is not listed."""
    names: dict[str, Any] = {}
    accepted: list[Step] = []
    for step in steps:
        try:
            if "memory runs out" in step.refusals:
                continue
            if step.refusals:
                counts[try_refused_step(accepted, step)] += 1
            else:
                step.run(names)
                accepted.append(step)
        except RuntimeError:
            return "programs with a step that only PyTorch refuses"
        except Mismatch as mismatch:
            if step.fault:
                return f"programs that PyTorch gets wrong, after {step.fault}"
            shown = [s.text for s in [*accepted, step] if s.text != "pass"]
            raise Mismatch("\n".join([*shown, f"# {', '.join(step.refusals) or 'accepted'}: {mismatch}"])) from None
    return "programs that agree to the end"


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    counts: Counter[str] = Counter()
    total = differences = 0
    for title, steps in read_programs(iter(sys.stdin)):
        total += 1
        try:
            counts[replay(steps, counts)] += 1
        except Mismatch as mismatch:
            differences += 1
            print(f"{title}\n{mismatch}\n", file=sys.stderr)
    print(f"random programs: {total} run, {differences} differences that are not listed")
    for words, count in sorted(counts.items()):
        print(f"{count:9} {words}")
    sys.exit(1 if differences or not total else 0)


if __name__ == "__main__":
    main()
