"""Times PyTorch on a GPU. It takes a request on each line of input and answers with a line of JSON, so that one process,
which takes seconds to start, serves a whole comparison. A request is a mode, and then the arguments of steps.py."""

import gc
import json
import sys
from typing import Any

import torch
from steps import Task, make_task, median_ms, parse_arguments


def as_graph(task: Task) -> Task:
    """The whole step as one CUDA graph, which leaves the host nothing to do."""
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):  # what a first step sets up must not be captured
            task.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        task.step()
    return task._replace(step=lambda: (graph.replay(), task))  # the graph does not keep its tensors alive


def answer(mode: str, *arguments: str) -> dict[str, Any]:
    settings = parse_arguments(list(arguments))
    settings.compile = mode == "compiled"
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    task = make_task(settings)
    for _ in range(3):  # loading kernels and choosing among them do not count as warming up
        task.prepare()
        task.step()
    return {
        "ms_per_step": median_ms(as_graph(task) if mode == "graph" else task, settings),
        "device_mib": (torch.cuda.max_memory_allocated() - held) / 2**20,
        "device": torch.cuda.get_device_name(),
        "parameters": sum(parameter.numel() for parameter in task.parameters),
    }


if __name__ == "__main__":
    for request in sys.stdin:
        print(json.dumps(answer(*request.split())), flush=True)
