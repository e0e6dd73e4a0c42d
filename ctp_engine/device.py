"""Where a job runs: on the device that was asked for or, with "auto", on a GPU if the job is large enough."""

import warnings
from collections.abc import Callable
from functools import cache

import torch

from ctp_engine.errors import InputError

Device = str | torch.device  # "auto", "cpu" or a CUDA GPU

CPU = torch.device("cpu")
_BYTES_PER_ELEMENT = 200  # of a GPU's memory, for each element of a chunk's largest tensors


def choose_device(name: Device = "auto") -> torch.device:
    """The device called `name`. "auto" is that of large jobs: a CUDA GPU if one works, and otherwise the CPU."""
    if name == "auto":
        if not torch.cuda.is_available():
            return CPU
        if fault := _fault(gpu := torch.device("cuda")):
            warnings.warn(f"The GPU cannot be used ({fault}), so CTP runs on the CPU.", RuntimeWarning, stacklevel=1)
        return CPU if fault else gpu
    try:
        device = torch.device(name)
    except RuntimeError, TypeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"There is no device called {name!r}. Use 'auto', 'cpu' or 'cuda'.")
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        raise InputError(
            f"The device '{device}' was asked for, but PyTorch finds {found} CUDA GPUs here. Use 'auto' or 'cpu'."
        )
    if device.type == "cuda" and (fault := _fault(device)):
        raise InputError(f"The device '{device}' cannot be used ({fault}). Use 'auto' or 'cpu'.")
    return device


def run_on[Result](name: Device, job: Callable[[torch.device], Result], is_large: bool = False) -> Result:
    """The result of `job` on this device. With "auto", a small job never touches the GPU, whose launches would take
    longer than the work, and a large one starts again on the CPU if the GPU's memory runs out."""
    device = CPU if name == "auto" and not is_large else choose_device(name)
    try:
        return job(device)
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
            raise
    if name != "auto":
        raise InputError(f"The device '{device}' is out of memory. Close other programs on it, or use 'cpu'.")
    torch.cuda.empty_cache()
    warnings.warn("The GPU is out of memory, so CTP runs on the CPU.", RuntimeWarning, stacklevel=1)
    return job(CPU)


def chunk_elements(device: torch.device, on_cpu: int) -> int:
    """The size of a chunk of work. On a GPU it follows the total memory, since the free one would change results."""
    return (
        on_cpu if device.type != "cuda" else torch.cuda.get_device_properties(device).total_memory // _BYTES_PER_ELEMENT
    )


@cache
def _fault(gpu: torch.device) -> str | None:
    """Why a GPU cannot compute, such as that this PyTorch has no kernels for it."""
    try:
        eye = torch.eye(2, device=gpu)
        torch.linalg.cholesky(eye @ eye).tolist()
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None
