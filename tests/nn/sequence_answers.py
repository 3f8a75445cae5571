"""Prints PyTorch's answers for the recurrent layers and multi-head attention, which sequence_answers.txt holds.

A case is a line of settings. Under it, each result and each gradient has a line with its name, shape and fingerprint.
sequence_answers.c makes the same tensors.
"""

import torch
from torch import Tensor, nn

# A word in capitals is an input with that shape, and one that ends in a question mark is a boolean one.
CASES = """
LSTM 3 4 X=5,2,3
LSTM 3 11 num_layers=2 bidirectional=1 batch_first=1 X=2,5,3 H=4,2,11 C=4,2,11
LSTM 2 5 num_layers=3 proj_size=3 bias=0 X=4,3,2 H=3,3,3 C=3,3,5
LSTM 2 5 num_layers=2 proj_size=2 bidirectional=1 batch_first=1 dropout=1 X=3,2 H=4,2 C=4,5
LSTM 3 2 bidirectional=1 X=1,2,3
GRU 3 4 X=5,2,3
GRU 3 11 num_layers=2 bidirectional=1 batch_first=1 X=2,5,3 H=4,2,11
GRU 2 3 num_layers=2 bias=0 X=4,2 H=2,3
LSTMCell 3 9 X=2,3 H=2,9 C=2,9
LSTMCell 3 2 bias=0 X=3
GRUCell 3 9 X=2,3 H=2,9
GRUCell 3 2 X=3 H=2
MultiheadAttention 6 2 X=4,3,6
MultiheadAttention 6 3 batch_first=1 is_causal=1 need_weights=1 X=2,4,6 PADDING?=2,4
MultiheadAttention 4 2 batch_first=1 bias=0 is_causal=1 X=2,3,4 KEY=2,5,4 VALUE=2,5,4
MultiheadAttention 4 2 kdim=3 vdim=5 X=3,2,4 KEY=5,2,3 VALUE=5,2,5 MASK=4,3,5 PADDING=2,5
MultiheadAttention 4 2 vdim=1 need_weights=1 average_attn_weights=0 X=3,4 KEY=5,4 VALUE=5,1 MASK?=2,3,5 PADDING?=5
MultiheadAttention 4 2 add_bias_kv=1 add_zero_attn=1 X=3,2,4 MASK?=3,3 PADDING?=2,3
MultiheadAttention 4 2 add_bias_kv=1 batch_first=1 is_causal=1 need_weights=1 X=2,3,4
MultiheadAttention 4 1 add_zero_attn=1 need_weights=1 X=3,4 MASK=3,3
"""
CALL_SETTINGS = {"is_causal": False, "need_weights": False, "average_attn_weights": True}


def wave(shape: torch.Size, phase: float) -> Tensor:
    return (torch.arange(shape.numel(), dtype=torch.float64) * 0.7 + phase).sin().view(shape)


def make_input(name: str, sizes: str) -> Tensor:
    values = wave(torch.Size(int(size) for size in sizes.split(",")), ord(name[0]))
    if not name.endswith("?"):
        return values.requires_grad_()
    hidden = values > 0.3
    hidden[..., 0] = False  # PyTorch gives NaN for a query that sees nothing
    return hidden


def attend(module: nn.Module, inputs: dict[str, Tensor], call: dict[str, bool]) -> list[Tensor]:
    x, mask = inputs["X"], inputs.get("MASK")
    key, value = inputs.get("KEY", x), inputs.get("VALUE", x)
    if call.pop("is_causal"):  # to PyTorch it is only a hint about the mask
        mask = torch.ones(x.shape[1], key.shape[1], dtype=torch.bool).triu(1)
    return [t for t in module(x, key, value, inputs.get("PADDING"), attn_mask=mask, **call) if t is not None]


def recur(module: nn.Module, inputs: dict[str, Tensor]) -> list[Tensor]:
    results = module(inputs["X"], (inputs["H"], inputs["C"]) if "C" in inputs else inputs.get("H"))
    parts = results if isinstance(results, tuple) else [results]
    return [t for part in parts for t in (part if isinstance(part, tuple) else [part])]


def fingerprint(t: Tensor, phase: float = 0) -> Tensor:
    return (t * wave(t.shape, phase + 1)).sum()


def report(name: str, t: Tensor) -> None:
    print(" ", name, ",".join(str(size) for size in t.shape), f"{fingerprint(t).item():.13g}")


def answer(case: str) -> None:
    kind, first, second, *words = case.split()
    pairs = [word.split("=") for word in words]
    inputs = {name.rstrip("?"): make_input(name, value) for name, value in pairs if name.isupper()}
    numbers = {name: int(value) for name, value in pairs if name.islower()}
    call = {name: bool(numbers.pop(name, default)) for name, default in CALL_SETTINGS.items()}
    counts = ("num_layers", "proj_size", "kdim", "vdim", "dropout")
    settings = {name: value if name in counts else bool(value) for name, value in numbers.items()}
    module = getattr(nn, kind)(int(first), int(second), **settings, dtype=torch.float64)
    with torch.no_grad():
        for i, parameter in enumerate(module.parameters()):
            parameter.copy_(wave(parameter.shape, i) / 2)
    results = attend(module, inputs, call) if kind == "MultiheadAttention" else recur(module, inputs)
    torch.autograd.backward([fingerprint(t, i) for i, t in enumerate(results)])
    print(case)
    for t in results:
        report("result", t)
    for name, t in [*module.named_parameters(), *sorted(inputs.items())]:
        if t.grad is not None:
            report(name, t.grad)


def main() -> None:
    print(f"# PyTorch {torch.__version__.split('+')[0]}'s answers, by sequence_answers.py.")
    for case in CASES.strip().splitlines():
        answer(case)


if __name__ == "__main__":
    main()
