"""A stack of networks computes what its members compute in turn, and a static step does no host work."""

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from benchmarks.training_step import OperatorCounter
from graphstore.snapshot.types import TRAIN
from models.dialogues.objective import DialogueObjective
from models.hycorec.model import HyCoRec
from models.tensors.sampled_softmax import SampledCandidates
from models.training.network_stack import NetworkStack

ALL_ASPECTS = {"item_bias": True, "keywords": True, "review_items": 2, "skip_hyperedges": ""}


@pytest.fixture(params=[{}, ALL_ASPECTS | {"pooling": "attention", "history_items": 6}], ids=["default", "all aspects"])
def networks(request, sample, make_fast_plan):
    """Return three untrained networks that differ in their weights."""
    torch.manual_seed(0)
    first = HyCoRec(sample.graph, make_fast_plan(dim=8, **request.param).config)
    return [first, *(HyCoRec(sample.graph, first.config, first.structure) for _ in range(2))]


@pytest.mark.filterwarnings("error")  # vmap warns if it loops over the members
def test_stack_has_the_mean_loss_and_the_gradients_of_its_members(networks, corpus):
    objective, rows = DialogueObjective(corpus, networks[0].config, TRAIN), torch.arange(0, 200, 4)
    stack = NetworkStack(networks).eval()
    expected_loss = torch.stack([objective.make_loss(network)[1](rows) for network in networks]).mean()
    loss = objective.make_loss(stack)[1](rows)
    (loss + expected_loss).backward()
    assert_close(loss, expected_loss)
    trained_weights = [[weight for weight in network.parameters() if weight.requires_grad] for network in networks]
    for stacked_weight, *weights in zip(stack.weights, *trained_weights, strict=True):
        gradients = [weight.grad for weight in weights]
        assert_close(
            stacked_weight.grad, None if gradients[0] is None else torch.stack(gradients), rtol=1e-3, atol=1e-5
        )
    with torch.no_grad():
        stack.weights[0][1] = 7
    assert [bool((network.entities == 7).all()) for network in networks] == [False, True, False]


@pytest.mark.parametrize("is_stacked", [False, True])
def test_step_neither_reads_from_the_device_nor_copies_to_it(networks, corpus, is_stacked):
    """Meta tensors hold no values, so any read that would synchronize the host with a GPU raises an error."""
    networks = [network.to("meta") for network in networks]
    model = NetworkStack(networks) if is_stacked else networks[0]
    compute_loss = DialogueObjective(corpus, networks[0].config, TRAIN).make_loss(model)[1]
    for _ in range(2):  # the first step copies the graph
        with OperatorCounter() as counter:
            compute_loss(torch.arange(50, device="meta")).backward()
    assert counter.counts["host copies"] == 0 < counter.counts["operator calls"]


def test_subclass_does_not_inherit_static_step():
    assert HyCoRec.has_static_step and not type("Custom", (HyCoRec,), {}).has_static_step


def test_loss_and_gradient_match_torch_cross_entropy():
    torch.manual_seed(0)
    logits, samples, items = (
        torch.randn(3, 9, requires_grad=True),
        torch.tensor([0, 0, 2, 2]),
        torch.tensor([1, 4, 8, 8]),
    )
    weights = torch.rand(4)
    losses = (
        SampledCandidates(9).compute_loss(logits.clone(), samples, items, weights),
        functional.cross_entropy(logits[samples], items, reduction="none") @ weights,
    )
    assert_close(*losses)
    assert_close(*(torch.autograd.grad(2 * loss, logits) for loss in losses))
