"""Device selection on mock GPUs, with the architecture list of torch's CUDA 13 builds."""

import pytest
import torch

from flows.runtime.dask_cluster import get_default_worker_count
from graphstore.errors import InputError
from models.tensors.device import choose_device

V100, L4, H100, FUTURE_GPU = (7, 0), (8, 9), (9, 0), (13, 0)


@pytest.fixture
def install_gpus(monkeypatch):
    """Return a function that mocks GPUs of the given compute capabilities, and returns the list of kernel launches."""

    def install(*capabilities):
        capability_by_name = {f"cuda:{index}": capability for index, capability in enumerate(capabilities)}
        launches = []

        def launch_kernel(size, device):
            launches.append(device)
            if capability_by_name[device] < (7, 5):
                raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")
            return torch.tensor([1.0])

        architectures = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capability_by_name.get)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)
        monkeypatch.setattr(torch, "ones", launch_kernel)
        return launches

    return install


def test_auto_selects_cpu_and_warns_on_unsupported_gpu(install_gpus, caplog):
    install_gpus(V100)
    assert choose_device("auto") == torch.device("cpu")
    assert "does not support the GPU cuda:0, whose compute capability is 7.0" in caplog.text
    assert "Using the CPU" in caplog.text


@pytest.mark.parametrize("name", ["cuda", "cuda:0"])
def test_explicit_unsupported_gpu_is_rejected(install_gpus, name):
    install_gpus(V100)
    with pytest.raises(InputError, match=r"compute capability is 7\.0.*--device cpu"):
        choose_device(name)


@pytest.mark.parametrize(("capability", "expected_launches"), [(H100, []), (L4, []), (FUTURE_GPU, ["cuda:0"])])
def test_auto_selects_gpu_with_compatible_binary_or_ptx(install_gpus, caplog, capability, expected_launches):
    launches = install_gpus(capability)
    assert choose_device("auto") == torch.device("cuda")
    assert (launches, caplog.text) == (expected_launches, "")


def test_unsupported_gpu_is_skipped_beside_supported_gpu(install_gpus):
    install_gpus(V100, H100)
    assert choose_device("auto") == choose_device("cuda") == choose_device("cuda:1") == torch.device("cuda:1")
    assert get_default_worker_count("auto", 1) == 1
