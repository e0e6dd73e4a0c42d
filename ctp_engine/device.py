"""Where the tensors live."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ctp_engine.errors import InputError

_WIDE = 18  # features, from which a second thread speeds a fit up


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The device called `name`; "auto" is a CUDA GPU if there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"There is no device called {name!r}. Use 'auto', 'cpu' or 'cuda'.")
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"The device '{device}' was asked for, but PyTorch finds {found} CUDA GPUs here. Use 'auto' or 'cpu'."
        )
    return device


@contextmanager
def threads_for(features: int) -> Iterator[None]:
    """One thread while a narrow table is fitted. Its tensors are too small to share, and on a busy machine threads
    that wait for one another make the fit several times slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if features >= _WIDE else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
