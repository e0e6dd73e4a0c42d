"""Repeating one step of training on a GPU without launching each of its thousands of small kernels again."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

_WARM_UP = 2  # steps, in which the libraries make their handles and workspaces
_QUEUED = 16  # steps, at most


def replayed(step: Callable[[Tensor], None], inputs: Tensor) -> Iterator[None]:
    """Calls `step` on each of the `inputs` in turn, through a CUDA graph. It must change its state in place, keep
    its shapes, and never use the host."""
    given, stream, graph = torch.empty_like(inputs[0]), torch.cuda.Stream(inputs.device), torch.cuda.CUDAGraph()
    for number, each in enumerate(inputs):
        given.copy_(each)
        if number < _WARM_UP:
            stream.wait_stream(torch.cuda.current_stream(inputs.device))
            with torch.cuda.stream(stream):
                step(given)
            stream.synchronize()
        else:
            if number == _WARM_UP:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    step(given)
            graph.replay()
        if number % _QUEUED == 0:
            torch.cuda.synchronize(inputs.device)
        yield
    torch.cuda.synchronize(inputs.device)
