"""Wick's checkpoints against h5py, safetensors and PyTorch. scripts/interop runs it, with the folder of the programs."""

import gzip
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

PROGRAMS = Path(sys.argv[1]).resolve()
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


def run(program: str, *arguments: object) -> str:
    result = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{program} {arguments}: {result.stdout}{result.stderr}"
    return result.stdout


def convert(source: Path, name: str, *options: str) -> Path:
    run("wick-checkpoint", "convert", source, source.with_name(name), *options)
    return source.with_name(name)


def extreme_values(dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Random values with the type's extremes among them, as far as float64 or int64 reach."""
    random = np.random.default_rng(0)
    if dtype.kind == "b":
        return random.random((37, 21)) < 0.5
    if dtype.kind == "f":
        limits = np.finfo(dtype if dtype.itemsize <= 8 else np.float64)
        values = random.standard_normal((37, 21)).astype(dtype)
        values[0, :6] = [limits.min, limits.max, limits.smallest_subnormal, np.inf, -np.inf, np.nan]
        return values
    low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    whole = random.integers(low, high, (37, 21), endpoint=True)
    whole[0, :2] = [low, high]
    return whole.astype(dtype)


def check_h5py_weights(folder: Path) -> str:
    types = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "g"]
    storages: list[dict[str, Any]] = [{}, {"chunks": (5, 8)}, {"fletcher32": True}]
    storages += [
        {"compression": "gzip", "compression_opts": level, "shuffle": extra, "fletcher32": extra, "chunks": (16, 16)}
        for level, extra in itertools.product(range(10), [False, True])
    ]
    expected = {}
    with h5py.File(folder / "h5py.h5", "w") as file:
        for code, order, (number, storage) in itertools.product(types, "<>", enumerate(storages)):
            name = f"model/{order}{code}.{number}"
            expected[name] = extreme_values(np.dtype(order + code))
            file.create_dataset(name, data=expected[name], **storage)
        expected["scalar"] = np.array(2.5, ">f4")
        expected["empty"] = np.zeros((0, 3), "f4")
        expected["every_half"] = np.arange(2**16, dtype="u2").view("f2")
        for name in ["scalar", "empty", "every_half"]:
            file[name] = expected[name]
        file["note"] = "größe"

    from_safetensors = safetensors.numpy.load_file(convert(folder / "h5py.h5", "h5py.safetensors"))
    assert from_safetensors.keys() == expected.keys()
    with h5py.File(convert(folder / "h5py.h5", "wick.h5")) as file:
        assert file.attrs["format_version"] == 1
        assert file["note"].asstr()[()] == "größe"
        for name, values in expected.items():
            for found in [file[name][()], from_safetensors[name]]:
                assert found.shape == values.shape, name
                np.testing.assert_array_equal(found, values.astype(found.dtype), err_msg=name)
                np.testing.assert_array_equal(found.astype(values.dtype), values, err_msg=name)
    return f"{len(expected)} datasets from h5py come back through HDF5 and safetensors"


def assert_same(found: torch.Tensor, expected: torch.Tensor, name: str) -> None:
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True, msg=name)


def check_safetensors(folder: Path) -> str:
    kept = [torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8, torch.bool]
    widened = [torch.float16, torch.int8, torch.int16, torch.int32, torch.uint16, torch.uint32, torch.uint64]
    torch.manual_seed(0)
    tensors = {
        f"{dtype}/{len(shape)}.{index}": (torch.rand(shape) * 100).to(dtype)
        for dtype in kept + widened
        for index, shape in enumerate([(), (0, 3), (3, 5, 7), (700, 501)])
    }
    for dtype in [torch.float8_e4m3fn, torch.float8_e5m2]:
        tensors[str(dtype)] = torch.arange(256, dtype=torch.uint8).view(dtype)
    safetensors.torch.save_file(tensors, folder / "theirs.safetensors", metadata={"format": "pt"})

    hdf5 = convert(folder / "theirs.safetensors", "theirs.h5")
    ours = safetensors.torch.load_file(convert(hdf5, "ours.safetensors"))
    assert ours.keys() == tensors.keys()
    with h5py.File(hdf5) as file:
        for name, tensor in tensors.items():
            wider = torch.float32 if tensor.is_floating_point() else torch.int64
            expected = tensor if tensor.dtype in kept else tensor.to(wider)
            assert_same(ours[name], expected, name)
            assert_same(torch.as_tensor(file[name][()]).to(expected.dtype), expected, name)

    # The package writes Wick's metadata in another order, which the checksums do not mind.
    with safetensors.safe_open(folder / "ours.safetensors", "pt") as opened:
        safetensors.torch.save_file(ours, folder / "again.safetensors", metadata=opened.metadata())
    assert "no checksum" not in run("wick-checkpoint", "verify", folder / "again.safetensors")
    return f"{len(tensors)} tensors from the safetensors package come back through both formats"


def read_idx(name: str, header_bytes: int) -> torch.Tensor:
    return torch.frombuffer(bytearray(gzip.decompress((FASHION_MNIST / name).read_bytes())), dtype=torch.uint8)[
        header_bytes:
    ]


def check_trained_model(folder: Path) -> str:
    checkpoint = folder / "run.h5"
    reported = run("wick-classify", "--epochs", 1, "--checkpoint", checkpoint).split()[-1]
    images = (read_idx("t10k-images-idx3-ubyte.gz", 16).view(-1, 784) / 255 - 0.286) / 0.353
    labels = read_idx("t10k-labels-idx1-ubyte.gz", 8)
    with h5py.File(checkpoint) as file:
        from_hdf5 = {name: torch.as_tensor(dataset[()]) for name, dataset in file["model"].items()}
    bare = convert(checkpoint, "model.safetensors", "--prefix", "model/", "--rename", "")

    for weights in [from_hdf5, safetensors.torch.load_file(bare)]:
        model = nn.Sequential(
            *[nn.Linear(784, 512), nn.BatchNorm1d(512), nn.ReLU()],
            *[nn.Linear(512, 256), nn.BatchNorm1d(256), nn.ReLU()],
            nn.Linear(256, 10),
        ).eval()
        model.load_state_dict(weights)
        accuracy = (model(images).argmax(1) == labels).double().mean().item()
        assert f"test_accuracy={accuracy:.4f}" == reported, f"PyTorch gets {accuracy}, but Wick {reported}"
    return f"PyTorch loads wick-classify's checkpoint from both formats, and gets the same {reported}"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for check in [check_h5py_weights, check_safetensors, check_trained_model]:
            print("ok:", check(Path(folder)), flush=True)


if __name__ == "__main__":
    main()
