"""Dropout with Wick's own mask, from a Philox that shares no code with it."""

import torch
from torch import Tensor

OP_SEED = 20  # as in trial.h


def philox_words(count: int) -> list[int]:
    """The first draw from OP_SEED."""
    words: list[int] = []
    for index in range((count + 3) // 4):
        c, key = [index, 0, 0, 0], [OP_SEED, 0]
        for _ in range(10):
            first, second = divmod(0xD2511F53 * c[0], 2**32), divmod(0xCD9E8D57 * c[2], 2**32)
            c = [second[0] ^ c[1] ^ key[0], second[1], first[0] ^ c[3] ^ key[1], first[1]]
            key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
        words += c
    return words[:count]


def dropout(t: Tensor, p: float, leading: int | None = None) -> Tensor:
    """One decision for each element of the leading dimensions, which are all of them by default."""
    torch.nn.functional.dropout(t, p)  # for its refusals
    if not t.is_floating_point():
        raise TypeError("not a floating-point tensor")
    shape = t.shape[:leading]
    kept = torch.tensor(philox_words(shape.numel()), dtype=torch.int64) >= int(p * 2**32)
    factors = kept.double().view((*shape, *[1] * (t.dim() - len(shape)))) * (1 / (1 - p) if p < 1 else 0)
    return (t.double() * factors).to(t.dtype)


NAMES = {"dropout": dropout, "dropout_": lambda t, *rest: t.copy_(dropout(t, *rest))}
