"""Everything that knows of precision, streams, pinned memory, capture and compilation.

Callers write fixed-shape tensor functions once, and run the same code on a CPU and a GPU.
"""

from qarcade.accelerate.capture import Captured, Mirror
from qarcade.accelerate.cards import find_device
from qarcade.accelerate.engine import Engine
from qarcade.accelerate.hardware import Hardware, choose_hardware
from qarcade.accelerate.rewriting import RewritingEngine

__all__ = ["Captured", "Engine", "Hardware", "Mirror", "RewritingEngine", "choose_hardware", "find_device"]
