"""First weights, as a recipe asks for them."""

from torch import nn

from qarcade.config.settings import Init


def initialise(module: nn.Module, scheme: Init) -> None:
    """Redraw every convolution and linear layer in `module` from PyTorch's global generator. Frozen ones stay."""
    for layer in module.modules():
        if scheme == "own" or not isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear):
            continue
        if not layer.weight.requires_grad:
            continue
        bound = layer.weight[0].numel() ** -0.5
        match scheme:
            case "he":
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            case "normal":
                nn.init.normal_(layer.weight, std=0.02)
            case "glorot":
                nn.init.xavier_uniform_(layer.weight)
            case "fan_in":
                nn.init.uniform_(layer.weight, -bound, bound)
        if layer.bias is not None and scheme == "fan_in":
            nn.init.uniform_(layer.bias, -bound, bound)
        elif layer.bias is not None:
            nn.init.zeros_(layer.bias)
