"""The models of examples/models and bench/models.c in PyTorch, under the same state names."""

import itertools
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


def perceptron(widths: list[int], classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(widths[-1], classes))


def named_sequence(**children: nn.Module) -> nn.Module:
    return nn.Sequential(OrderedDict(children))


def convolution(inputs: int, outputs: int, kernel: int, stride: int, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.conv1 = convolution(inputs, width, 3, stride)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = convolution(width, width, 3, 1)
        self.bn2 = nn.BatchNorm2d(width)
        shortcut = [convolution(inputs, width, 1, stride), nn.BatchNorm2d(width)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def residual_network(stem: dict[str, nn.Module], width: int, stages: int, depth: int, classes: int) -> nn.Module:
    layers = dict(stem)
    inputs = width
    for stage in range(stages):
        widths = [inputs] + [width << stage] * depth
        layers[f"layer{stage + 1}"] = nn.Sequential(*(ResidualBlock(*pair) for pair in itertools.pairwise(widths)))
        inputs = widths[-1]
    return named_sequence(
        **layers, avgpool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(inputs, classes)
    )


def resnet() -> nn.Module:
    stem = {"conv1": convolution(1, 16, 3, 1), "bn1": nn.BatchNorm2d(16), "relu": nn.ReLU(inplace=True)}
    return residual_network(stem, width=16, stages=3, depth=1, classes=10)


def resnet18() -> nn.Module:
    stem = {"conv1": convolution(3, 64, 7, 2), "bn1": nn.BatchNorm2d(64), "relu": nn.ReLU(inplace=True)}
    return residual_network(stem | {"maxpool": nn.MaxPool2d(3, 2, 1)}, width=64, stages=4, depth=2, classes=1000)


def convolution_stack(shapes: list[tuple[int, int, int, int]], classes: int) -> nn.Module:
    """Each shape is a convolution's outputs, kernel, stride and groups."""
    layers: list[nn.Module] = []
    channels = 3
    for shape in shapes:
        layers += [convolution(channels, *shape), nn.BatchNorm2d(shape[0]), nn.ReLU(inplace=True)]
        channels = shape[0]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes))


def odd_cnn() -> nn.Module:
    return convolution_stack([(19, 5, 1, 1), (37, 3, 2, 1), (53, 3, 1, 1), (75, 1, 1, 1), (101, 3, 2, 1)], classes=13)


def mobilenet() -> nn.Module:
    shapes = [(32, 3, 2, 1)]
    for inputs, width in itertools.pairwise([32, 64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]):
        shapes += [(inputs, 3, 2 if 32 < inputs < width else 1, inputs), (width, 1, 1, 1)]
    return convolution_stack(shapes, classes=1000)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.c_attn(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        mixed = functional.scaled_dot_product_attention(*(part.transpose(1, 2) for part in parts), is_causal=True)
        return self.c_proj(mixed.transpose(1, 2).flatten(2))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.ln_1 = nn.LayerNorm(width)
        self.attn = SelfAttention(width, heads)
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = named_sequence(
            c_fc=nn.Linear(width, 4 * width), act=nn.GELU("tanh"), c_proj=nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn(self.ln_1(x))
        return x + self.mlp(self.ln_2(x))


class Gpt(nn.Module):
    def __init__(self, vocabulary: int, context: int, layers: int, width: int, heads: int) -> None:
        super().__init__()
        self.wte = nn.Embedding(vocabulary, width)
        self.wpe = nn.Embedding(context, width)
        self.h = nn.Sequential(*(TransformerBlock(width, heads) for _ in range(layers)))
        self.ln_f = nn.LayerNorm(width)
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.wte(tokens) + self.wpe(torch.arange(tokens.shape[1], device=tokens.device))
        return functional.linear(self.ln_f(self.h(x)), self.wte.weight)


def model_named(name: str) -> nn.Module:
    makers: dict[str, Callable[[], nn.Module]] = {
        "tiny": lambda: perceptron([64, 64], classes=10),
        "mlp": lambda: perceptron([784, 512, 256], classes=10),
        "mlp-odd": lambda: perceptron([619, 1001, 333, 77], classes=13),
        "resnet": resnet,
        "resnet18": resnet18,
        "mobilenet": mobilenet,
        "cnn-odd": odd_cnn,
        "gpt": lambda: Gpt(256, 128, 4, 128, 4),
        "gpt2": lambda: Gpt(50257, 1024, 12, 768, 12),
        "gpt-odd": lambda: Gpt(1003, 101, 3, 210, 5),
    }
    return makers[name]()


def mean_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), targets.flatten())
