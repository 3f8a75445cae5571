"""Prints what PyTorch prints for the model in summary.c, which printed.txt holds."""

from torch import nn


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.act = nn.Identity()

    def extra_repr(self) -> str:
        return "depth=3"


print(
    nn.Sequential(
        nn.Sequential(nn.Linear(3, 2), Block(), nn.Sequential()),
        nn.Embedding(5, 2),
        nn.Embedding(5, 2, padding_idx=-1),
        nn.Dropout(0.0),
        nn.Dropout1d(1e-5),
        nn.Dropout2d(0.25, inplace=True),
        nn.Dropout3d(1 / 3),
        nn.ReLU(),
        nn.SiLU(inplace=True),
        nn.LeakyReLU(1e16, inplace=True),
        nn.Sigmoid(),
        nn.Tanh(),
        nn.GELU(),
        nn.GELU("tanh"),
        nn.Softplus(),
        nn.Softmax(-1),
        nn.LogSoftmax(1),
        nn.Flatten(),
        nn.Conv2d(1, 2, 3),
        nn.ConvTranspose1d(1, 2, 3),
        nn.MaxPool2d(2),
        nn.AvgPool1d(2),
        nn.AdaptiveAvgPool2d(1),
        nn.LayerNorm(4),
        nn.RMSNorm(4),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2d(4),
        nn.LSTM(2, 3),
        nn.GRUCell(2, 3),
    )
)
