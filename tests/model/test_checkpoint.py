"""Reading and writing weight files."""

import json
import os
import resource

import psutil
import torch

from saber_r2v.saber_core.model.checkpoint import read_metadata, write_tensors


def test_the_header_of_a_file_larger_than_memory_is_read(tmp_path):
    size = 29 * 10**9
    tensor = {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}
    header = json.dumps({"__metadata__": {"a": "b"}, "weight": tensor}).encode()
    path = tmp_path / "sparse.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header)
    os.truncate(path, 8 + len(header) + size)
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, limits[1]))
    try:
        assert read_metadata(path) == {"a": "b"}
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        path.unlink()


def test_a_written_file_follows_the_umask(tmp_path):
    before = os.umask(0o027)
    try:
        write_tensors(tmp_path / "a.safetensors", {"a": torch.zeros(1)})
    finally:
        os.umask(before)
    assert (tmp_path / "a.safetensors").stat().st_mode & 0o777 == 0o640
