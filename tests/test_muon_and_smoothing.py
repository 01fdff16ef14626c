"""Muon and gradient smoothing against their definitions."""

import pytest
import torch
from scipy.fft import dctn, idctn
from support import hardware_for, parts_of, relative_error
from torch import nn

from qarcade.config.settings import Settings
from qarcade.learning.muon import orthogonalised
from qarcade.learning.smoothing import Smoothing


@pytest.mark.parametrize("shape", [(2, 16, 64), (1, 48, 12)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.logspace(0, 1, shape[1])[:, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    sizes = left.mT @ orthogonalised(matrices) @ right.mT
    torch.testing.assert_close(sizes, torch.diag_embed(diagonal := sizes.diagonal(dim1=1, dim2=2)), atol=1e-3, rtol=0)
    assert 0.65 < diagonal.min() < diagonal.max() < 1.25


def test_muon_is_pytorchs_for_filters_and_adam_for_the_rest():
    parts = parts_of("nips@0.25", Settings(optimizer="muon", rewrite=False, adam_epsilon=1e-8))
    torch.manual_seed(0)
    engine = parts.engine(model := parts.model(), hardware_for())
    ours = parts.optimizer(engine, model)
    first = {name: weight.detach().clone() for name, weight in engine.parameters.items()}
    twins = {name: nn.Parameter((each.flatten(1) if each.dim() == 4 else each).clone()) for name, each in first.items()}
    filters = [twins[name] for name, each in first.items() if each.dim() == 4]
    theirs = [
        torch.optim.Muon(filters, lr=1.5e-2, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([twins[name] for name, each in first.items() if each.dim() < 4], lr=1e-2),
    ]
    with torch.no_grad():
        for _ in range(3):
            for name, weight in engine.parameters.items():
                weight.grad = torch.randn_like(weight)
                twins[name].grad = weight.grad.view_as(twins[name]) / 2
            ours.step(torch.tensor(1e-2), clip=torch.tensor(0.5))
            for optimizer in theirs:
                optimizer.step()
    for name, weight in engine.parameters.items():  # PyTorch's iterates in bf16
        assert relative_error([weight - first[name]], [twins[name].view_as(weight) - first[name]]) < 0.03, name


def in_python(shape):
    return nn.Sequential(nn.Conv2d(4, 3, (12, 21), (12, 21)), nn.Flatten(), nn.Linear(84, 84), nn.Linear(84, 5))


@pytest.mark.parametrize(
    ("net", "names", "image", "axes"),
    [
        ("nips@0.25", ["body.5.weight"], (9, 9, 8), (1, 2)),
        (in_python, ["body.2.weight"], (3, 7, 4), (2, 3)),
        ("rainbow@0.1", ["advantage.output.weight"], (7, 7, 6), (1, 2)),
        ("impoola@0.25", [], None, None),
    ],
)
def test_smoothing_filters_the_layer_that_reads_the_image(net, names, image, axes):
    parts = parts_of(net, Settings())
    smoothing = Smoothing(parts.network, model := parts.model(), 1.5, torch.device("cpu"))
    assert smoothing.names == names
    for name in names:
        gradient = torch.randn_like(model.get_parameter(name))
        waves = torch.from_numpy(dctn(gradient.view(-1, *image).numpy(), axes=axes))
        for axis in axes:
            waves.movedim(axis, -1).mul_((1 + torch.arange(waves.shape[axis]) ** 2) ** -0.75)
        smoothing(gradient)
        torch.testing.assert_close(gradient.view(-1, *image), torch.from_numpy(idctn(waves.numpy(), axes=axes)))
