"""Measuring BatchNorm's statistics."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


@torch.no_grad()
def settle_batch_norm(model: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics with the mean of these batches', and leave the model in eval.

    Running averages trail the weights by dozens of steps, which on a small corpus are whole
    epochs. Unlike in `torch.optim.swa_utils.update_bn`, dropout is off, as it is in validation.
    """
    model.eval()
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    for norm in momenta:
        norm.reset_running_stats()
        norm.train()
    for count, batch in enumerate(batches, 1):
        for norm in momenta:
            norm.momentum = 1 / count
        model(batch)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
    model.eval()
