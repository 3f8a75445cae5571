"""PyTorch's attention, with the mask that dropout.py gives in place of its own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    dropout: Callable[[Tensor, float], Tensor],
    **options: Any,
) -> Tensor:
    if p == 0:
        return scaled_dot_product_attention(query, key, value, mask, **options)
    identity = torch.eye(key.shape[-2], dtype=torch.float64).expand(*key.shape[:-1], -1)
    wide_mask = mask.double() if mask is not None and mask.is_floating_point() else mask
    scaled_dot_product_attention(query, key, value, mask, p, **options)  # for its refusals
    weights = scaled_dot_product_attention(query.double(), key.double(), identity, wide_mask, **options)
    return (dropout(weights, p) @ value.double()).to(query.dtype)


NAMES = {"attention": attention}
