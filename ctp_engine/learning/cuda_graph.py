"""Repeating one step of training on a GPU without launching each of its thousands of small kernels again."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

_WARM_UP = 2  # steps, in which the libraries make their handles and workspaces
_QUEUED = 16  # steps, at most


def replayed(step: Callable[[Tensor], None], inputs: Tensor) -> Iterator[None]:
    """Calls `step` on each of the `inputs` in turn, through a CUDA graph. It must change its state in place, keep
    its shapes, and never use the host."""
    given, stream = torch.empty_like(inputs[0]), torch.cuda.Stream(inputs.device)
    take: Callable[[], None] = partial(step, given)
    stream.wait_stream(torch.cuda.current_stream(inputs.device))
    for number, each in enumerate(inputs):
        with torch.cuda.stream(stream):
            if number == _WARM_UP:
                take = _captured(take, stream)
            given.copy_(each)
            take()
        if number % _QUEUED == 0 or number == len(inputs) - 1:
            stream.synchronize()
        yield


def _captured(take: Callable[[], None], stream: torch.cuda.Stream) -> Callable[[], None]:
    """Capturing runs no kernel, so if a library refuses it, the steps can go on as they were."""
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            take()
    except torch.OutOfMemoryError:
        raise
    except RuntimeError:
        warnings.warn("This GPU cannot replay a step, so the fit will be slower.", RuntimeWarning, stacklevel=1)
        return take
    return graph.replay
