"""Processes that each run the host as this one does."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch

from ..saber_core.host.startup import start
from ..saber_core.launch import comfyui


def pool(size: int) -> ProcessPoolExecutor:
    import comfy.model_management

    on_cpu = comfy.model_management.get_torch_device().type == "cpu"
    return ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _start, (on_cpu,))


def _start(cpu: bool) -> None:
    torch.set_num_threads(1)
    start(comfyui.fetch(), cpu)
