"""Train several networks of one class as one batched network, whose weights have a leading dimension of members."""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel


class _Application[NetworkT: nn.Module](nn.Module):
    """An adapter for `functional_call`, which replaces a module's weights only during its `forward`."""

    def __init__(self, network: NetworkT) -> None:
        super().__init__()
        self.network = network

    def forward(self, function: Callable[[NetworkT], Tensor]) -> Tensor:
        return function(self.network)


class NetworkStack[NetworkT: nn.Module](nn.Module):
    """The stacked weights of `networks`, which must have equal buffers. Each network's weights become views of them."""

    def __init__(self, networks: Sequence[NetworkT]) -> None:
        super().__init__()
        self.networks = tuple(networks)  # not registered as modules, so that only the stacked weights are trained
        self._names = [name for name, weight in networks[0].named_parameters() if weight.requires_grad]
        self.weights = nn.ParameterList(
            torch.stack([network.get_parameter(name).detach() for network in networks]) for name in self._names
        )
        for name, stacked_weight in zip(self._names, self.weights, strict=True):
            for network, weight in zip(networks, stacked_weight.detach(), strict=True):
                network.get_parameter(name).data = weight

    def train(self, mode: bool = True) -> Self:
        for network in self.networks:
            network.train(mode)
        return super().train(mode)

    def forward(self, function: Callable[[NetworkT], Tensor]) -> Tensor:
        """Return `function(network)` of all networks, stacked, with one operator call for all and separate dropout."""
        application = _Application(self.networks[0])
        weights = {f"network.{name}": weight for name, weight in zip(self._names, self.weights, strict=True)}
        with sdpa_kernel(SDPBackend.MATH):  # the fused CPU kernel has no rule for vmap
            results: Tensor = torch.vmap(
                lambda member_weights: torch.func.functional_call(application, member_weights, (function,)),
                randomness="different",
            )(weights)
        return results


def get_template[NetworkT: nn.Module](model: NetworkT | NetworkStack[NetworkT]) -> NetworkT:
    """Return `model`, or the first network of a stack."""
    return model.networks[0] if isinstance(model, NetworkStack) else model


def compute_mean_loss[NetworkT: nn.Module](
    model: NetworkT | NetworkStack[NetworkT], compute_loss: Callable[[NetworkT], Tensor]
) -> Tensor:
    """Return `compute_loss(model)`, or its mean over the networks of a stack."""
    return model.forward(compute_loss).mean() if isinstance(model, NetworkStack) else compute_loss(model)
