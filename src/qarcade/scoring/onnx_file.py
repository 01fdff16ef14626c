"""An agent as an ONNX file, which other languages and browsers can run."""

import json
import logging
import os
import warnings
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qarcade.atomic import write_atomically
from qarcade.config.settings import FRAME_SIDE
from qarcade.emulators.screens import frame_rows
from qarcade.errors import QarcadeError
from qarcade.scoring.agent import Agent, load


class _FromStacks(nn.Module):
    """What `Agent.q_values` does."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.network = agent.network
        self.rows = torch.from_numpy(frame_rows(np.eye(FRAME_SIDE), crop=True)) if agent.crops else None

    def forward(self, stacks: Tensor) -> Tensor:
        levels = stacks.float() if self.rows is None else (self.rows @ stacks.float()).round()
        q: Tensor = self.network(levels / 255)
        return q


def export_onnx(run: str | os.PathLike[str], file: str | os.PathLike[str], **options: Any) -> None:
    """Its input `stacks` is uint8 (N, 4, 84, 84), and its output `q_values` (N, actions). `options` are `load`'s."""
    path = Path(file).expanduser()
    if not find_spec("onnxscript"):
        raise QarcadeError("Exporting needs ONNX. Install it with: pip install onnx onnxscript")
    if path.suffix.lower() != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise QarcadeError(f"Cannot write {path}. Name a file that ends in .onnx, in a folder that exists.")
    agent = load(run, **options)
    example = torch.zeros((2, *agent.config.observation_shape), dtype=torch.uint8)
    with ExitStack() as stack:  # the exporter has much to say about itself
        for quiet in (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(StringIO()),
            redirect_stderr(StringIO()),
        ):
            stack.enter_context(quiet)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        try:
            program = torch.onnx.export(
                _FromStacks(agent).eval(),
                (example,),
                input_names=["stacks"],
                output_names=["q_values"],
                dynamic_shapes=({0: torch.export.Dim("N")},),
                dynamo=True,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().splitlines()[0]
            raise QarcadeError(f"PyTorch cannot turn {agent.config.network['name']} into ONNX: {cause:.200}") from None
    assert program
    model = program.model_proto
    if model.graph.input[0].type.tensor_type.shape.dim[0].dim_value:
        raise QarcadeError("The network's code fixes the size of a batch. Write x.shape[0] in place of len(x).")
    # The exporter notes each operation's source file, which would give away the user's folders.
    for part in (*model.graph.node, *model.graph.value_info, *model.graph.input, *model.graph.output, model.graph):
        part.ClearField("metadata_props")
    for key, value in {"game": agent.config.played, "actions": json.dumps(agent.config.actions)}.items():
        model.metadata_props.add(key=key, value=value)
    write_atomically(path, model.SerializeToString())
