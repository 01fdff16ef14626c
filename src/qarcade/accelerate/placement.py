"""Where a run's replay goes, and whether compiling pays."""

from qarcade.accelerate.hardware import Hardware
from qarcade.config import machine
from qarcade.config.counts import format_bytes, format_count
from qarcade.config.settings import RECORD_BYTES, Settings
from qarcade.config.sizing import estimate_memory
from qarcade.errors import QarcadeError
from qarcade.networks import Size

# Compiling costs up to a minute from a cold cache, and only long runs win that back.
COMPILE_FROM_SAMPLES = 40_000_000


def worth_compiling(settings: Settings, minutes: float | None, hardware: Hardware) -> bool:
    return hardware.triton and (minutes * 1e6 if minutes else settings.steps) * settings.reuse >= COMPILE_FROM_SAMPLES


def place_replay(settings: Settings, name: str, size: Size, hardware: Hardware, timed: bool) -> tuple[int, bool]:
    """The replay_size that fits, and whether replay must stay off the GPU. A run that fits nowhere is refused."""
    needs = estimate_memory(settings, size, hardware.gpu, hardware.cores, timed)
    host_room = machine.usable_memory() - needs.host
    device_room = hardware.free_gpu_memory() if hardware.gpu else host_room
    if needs.network > device_room:
        raise QarcadeError(
            f"{name} at a batch of {settings.batch_size} needs about {format_bytes(needs.network)}, and "
            f"{format_bytes(max(0, device_room))} is free on {hardware.device}. Use a smaller network or batch_size."
        )
    device_room -= needs.network
    in_host_memory = hardware.gpu and (settings.replay_device == "host" or needs.replay > device_room)
    room = host_room if in_host_memory else device_room
    if needs.replay > room:
        if settings.replay_floor and settings.replay_device == "auto" and device_room > room:
            in_host_memory, room = False, device_room
        fits = max(0, int(0.95 * room / RECORD_BYTES))
        if settings.replay_floor and fits >= max(settings.replay_floor, settings.least_replay()) + 1000:
            return fits // 1000 * 1000, in_host_memory
        raise QarcadeError(
            f"Replay needs {format_bytes(needs.replay)}, and {format_bytes(max(0, room))} is free for it. "
            f"This would fit: --set replay_size={format_count(fits).replace(',', '')}"
        )
    return settings.replay_size, in_host_memory
