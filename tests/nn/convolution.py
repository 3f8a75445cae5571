"""Prints convolution_answers.h: what PyTorch's modules give for the cases of convolution.c, in the same order."""

import torch
from torch import nn

MODULES: list[tuple[nn.Module, tuple[int, ...]]] = [
    (nn.Conv1d(2, 4, 2, stride=2, padding=1, groups=2, bias=False), (1, 2, 3)),
    (nn.Conv1d(1, 1, 4, padding="same", padding_mode="circular"), (1, 5)),
    (nn.Conv2d(2, 1, (2, 3), padding=(1, 2), dilation=(1, 2), padding_mode="reflect"), (1, 2, 2, 3)),
    (nn.Conv2d(1, 1, 2, padding="same", dilation=(1, 3), padding_mode="replicate"), (1, 2, 3)),
    (nn.Conv2d(1, 2, 2, padding="same"), (1, 1, 2, 2)),
    (nn.ConvTranspose1d(2, 1, 3, stride=2, padding=1, output_padding=1), (1, 2, 3)),
    (nn.ConvTranspose2d(4, 2, (1, 2), stride=(2, 1), groups=2), (4, 2, 1)),
]


def pattern(shape: tuple[int, ...]) -> torch.Tensor:
    return (torch.arange(torch.Size(shape).numel()) * 3 % 7 - 3.0).view(shape)


def numbers(values: list[float] | tuple[int, ...]) -> str:
    return ", ".join(f"{value + 0:g}" for value in values)


def main() -> None:
    print(f"/* PyTorch {torch.__version__.split('+')[0]}'s answers, as convolution.py prints them. */")
    print("/* clang-format off */")
    for module, shape in MODULES:
        with torch.no_grad():
            for parameter in module.parameters():
                parameter.copy_(pattern(parameter.shape))
        x = pattern(shape).requires_grad_()
        y = module(x)
        y.backward(pattern(y.shape))
        assert x.grad is not None
        print(f'{{"{type(module).__name__}", "{module.extra_repr()}",')
        print(f" WK_INTS({numbers(module.get_parameter('weight').shape)}), WK_INTS({numbers(shape)}),", end=" ")
        print(f"WK_INTS({numbers(y.shape)}),")
        print(f" VALUES({numbers(y.flatten().tolist())}), VALUES({numbers(x.grad.flatten().tolist())})}},")


if __name__ == "__main__":
    main()
