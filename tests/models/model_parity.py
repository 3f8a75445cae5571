"""Whole models in Wick and in PyTorch, from the same weights and batches. record.c is Wick's side.

model_parity.py RECORDER models      mlp, resnet and gpt: one step in float32, and twenty in float64
model_parity.py RECORDER published   GPT-2 and ResNet-18 from Hugging Face, which it downloads once
model_parity.py RECORDER update      stores PyTorch's losses for the tests, in losses.txt
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch_models import mean_loss, model_named

Tensors = dict[str, Tensor]

MODELS = ("mlp", "resnet", "gpt")
STEPS = 20
PUBLISHED = {"gpt2": "openai-community/gpt2", "resnet18": "timm/resnet18.a1_in1k"}
DTYPES = {"F32": torch.float32, "F64": torch.float64, "I64": torch.int64}
# A gradient that is zero but for rounding, such as that of a bias before a BatchNorm, is held against this share of
# the norm of all gradients.
NEGLIGIBLE = 1e-3


class WithWicksKinks(TorchFunctionMode):
    """Gives each ReLU the mask that it had in Wick, which may differ only where its input is zero but for rounding.

    In float32 a few inputs in a million fall on either side of zero by chance. Both gradients are right there, but one
    such input among n moves all earlier gradients by 1 / sqrt(n), which would hide an error a thousand times rounding.
    Near ties in a max pool, which follows a ReLU, are settled in the same way.
    """

    ROUNDING = 1e-5  # of the largest input

    def __init__(self, wick: Tensors) -> None:
        super().__init__()
        self.results = behind("relu/", wick)
        self.calls = self.flipped = self.inputs = 0

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        if self.results and function in (Tensor.relu_, nn.functional.relu):
            return self.relu(arguments[0])
        if self.results and function is nn.functional.max_pool2d:
            return self.max_pool(*arguments, **keywords)
        return function(*arguments, **keywords or {})

    def max_pool(self, x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        wicks_input = self.results[str(self.calls - 1)]
        _, places = nn.functional.max_pool2d(wicks_input, *arguments, **keywords | {"return_indices": True})
        chosen = x.flatten(2).gather(2, places.flatten(2)).view(places.shape)
        if (nn.functional.max_pool2d(x, *arguments, **keywords) - chosen).max() > self.ROUNDING * x.max():
            sys.exit("parity: a max pool's inputs differ by more than rounding")
        return chosen

    def relu(self, x: Tensor) -> Tensor:
        mask = self.results[str(self.calls)] > 0
        disputed = x.detach()[(x > 0) != mask]
        if (disputed.abs() > self.ROUNDING * x.detach().abs().max()).any():
            sys.exit(f"parity: ReLU {self.calls} differs at an input of {disputed.abs().max():.1e}")
        self.calls += 1
        self.flipped += len(disputed)
        self.inputs += x.numel()
        return x * mask

    def remark(self) -> str:
        return f", {self.flipped} of {self.inputs:,} ReLU inputs on Wick's side of zero" if self.flipped else ""


def read_tensors(path: Path) -> Tensors:
    """safetensors, read here so that PyTorch is all that this script needs."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, last = (start + offset for offset in entry["data_offsets"])
        tensors[name] = torch.frombuffer(data[first:last], dtype=DTYPES[entry["dtype"]]).view(entry["shape"])
    return tensors


def write_tensors(path: Path, tensors: Tensors) -> None:
    header, data = {}, b""
    for name, t in tensors.items():
        own = bytes(t.contiguous().view(torch.uint8).flatten().tolist())
        dtype = next(word for word, known in DTYPES.items() if known == t.dtype)
        header[name] = {"dtype": dtype, "shape": t.shape, "data_offsets": [len(data), len(data) + len(own)]}
        data += own
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def behind(prefix: str, tensors: Tensors) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def record(*arguments: object) -> Tensors:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "record.safetensors")
        subprocess.run([sys.argv[1], *map(str, arguments), path], check=True)
        return read_tensors(path)


def worst_error(wick: Tensors, expected: Tensors) -> float:
    """The largest error of any one tensor, relative to its norm. NaN counts as the worst."""
    if wick.keys() != expected.keys():
        sys.exit(f"parity: the names differ: {sorted(wick.keys() ^ expected.keys())}")
    norms = {name: t.detach().double().norm() for name, t in expected.items()}
    floor = NEGLIGIBLE * torch.stack(list(norms.values())).norm()
    errors = [(wick[name].double() - t.detach()).norm() / norms[name].clamp_min(floor) for name, t in expected.items()]
    return float(torch.stack(errors).max())


def report(title: str, wick: dict[str, Tensors], expected: dict[str, Tensors], tolerance: float) -> bool:
    errors = {part: worst_error(wick[part], tensors) for part, tensors in expected.items() if tensors}
    agrees = all(error <= tolerance for error in errors.values())
    listed = ", ".join(f"{part} {error:.1e}" for part, error in errors.items())
    print(f"{title}: {listed} ({'within' if agrees else 'NOT within'} {tolerance:.0e})", flush=True)
    return agrees


def gradients(model: nn.Module) -> Tensors:
    return {name: parameter.grad.clone() for name, parameter in model.named_parameters()}


def replay(name: str, wick: Tensors) -> dict[str, Tensors]:
    start = behind("start/", wick)
    model = model_named(name).to(wick["loss/0"].dtype)
    model.load_state_dict(dict(model.named_buffers()) | start)
    optimizer = torch.optim.AdamW(model.parameters())
    results: dict[str, Tensors] = {"loss": {}}
    for step in map(str, range(len(behind("loss/", wick)))):
        optimizer.zero_grad()
        loss = mean_loss(model(wick[f"inputs/{step}"]), wick[f"targets/{step}"])
        loss.backward()
        results["loss"][step] = loss.detach()
        results.setdefault("grad", gradients(model))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    return results | {"buffer": dict(model.named_buffers())}


def check_training(name: str, dtype: str, steps: int, tolerance: float) -> bool:
    wick = record("train", name, "full", dtype, steps)
    with WithWicksKinks(wick) as kinks:
        expected = replay(name, wick)
    parts = {part: behind(f"{part}/", wick) for part in expected}
    return report(f"{name}, {dtype}, {steps} step{'s' * (steps > 1)}{kinks.remark()}", parts, expected, tolerance)


def download(repository: str) -> Path:
    path = Path(torch.hub.get_dir(), "checkpoints", repository.replace("/", "--") + ".safetensors")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        url = f"{hub}/{repository}/resolve/main/model.safetensors"
        try:
            torch.hub.download_url_to_file(url, str(path), progress=sys.stderr.isatty())
        except OSError as error:
            sys.exit(f"parity: cannot download {url}: {error}. It belongs at {path}.")
    return path


def published_batch(name: str) -> Tensors:
    torch.manual_seed(0)
    if name == "gpt2":
        tokens = torch.randint(50257, (2, 65))
        return {"inputs": tokens[:, :-1], "targets": tokens[:, 1:]}
    # Smooth blotches: on plain noise the images' features would hardly differ, and BatchNorm would magnify rounding.
    images = nn.functional.interpolate(torch.randn(4, 3, 14, 14), size=224, mode="bicubic")
    return {"inputs": images, "targets": torch.randint(1000, (4,))}


def check_published(name: str) -> bool:
    path = download(PUBLISHED[name])
    batch = published_batch(name)
    with tempfile.NamedTemporaryFile() as file:
        write_tensors(Path(file.name), batch)
        wick = record("published", name, path, file.name)
    weights = read_tensors(path)
    if name == "gpt2":
        weights = {key: t.t() if ".c_" in key else t for key, t in weights.items() if not key.endswith(".attn.bias")}
    model = model_named(name)
    model.load_state_dict(weights)
    with torch.no_grad():
        eval_logits = model.eval()(batch["inputs"])
    with WithWicksKinks(wick) as kinks:
        logits = model.train()(batch["inputs"])
    loss = mean_loss(logits, batch["targets"])
    loss.backward()
    single = {"eval_logits": eval_logits, "logits": logits, "loss": loss}
    expected = {part: {"": t} for part, t in single.items()}
    expected |= {"grad": gradients(model), "buffer": dict(model.named_buffers())}
    parts = {part: {"": wick[part]} if part in single else behind(f"{part}/", wick) for part in expected}
    return report(PUBLISHED[name] + kinks.remark(), parts, expected, 1e-3)


def store_losses() -> None:
    lines = [f"# PyTorch {torch.__version__.split('+')[0]}'s float64 losses, by `scripts/parity --update`."]
    for name in MODELS:
        losses = replay(name, record("train", name, "short", "float64", STEPS))["loss"].values()
        lines.append(" ".join([name, *(f"{float(loss):.12f}" for loss in losses)]))
    Path(__file__).with_name("losses.txt").write_text("\n".join(lines) + "\n")


def main() -> None:
    part = sys.argv[2] if len(sys.argv) == 3 else ""
    if part == "update":
        store_losses()
    elif part == "models":
        runs = [("float32", 1, 1e-4), ("float64", STEPS, 1e-9)]
        agreed = [check_training(name, *run) for name in MODELS for run in runs]
        sys.exit(not all(agreed))
    elif part == "published":
        agreed = [check_published(name) for name in PUBLISHED]
        sys.exit(not all(agreed))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
