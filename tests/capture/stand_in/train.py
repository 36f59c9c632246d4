"""Trains a real PyTorch model on the CPU, while each op launches a kernel on the stand-in GPU.

usage: train.py LIBCUPTI STEPS
"""

import ctypes
import os
import sys
import time

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

driver = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
KERNELS = {
    "addmm": (b"sm80_xmma_gemm_f32f32_f32f32_f32_tn_n_tilesize128x128x8_stage3_ffma", 20_000_000),
    "convolution": (b"convolve", 50_000),
    "relu": (b"at::native::vectorized_elementwise_kernel", 5_000),
    "threshold_backward": (b"at::native::vectorized_elementwise_kernel", 5_000),
    "add_": (b"at::native::vectorized_elementwise_kernel", 5_000),
}


class OnStandIn(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if kernel := KERNELS.get(op.overloadpacket.__name__):
            driver.stand_in_launch(kernel[0], 32, 1024, ctypes.c_uint64(kernel[1]))
        return op(*args, **kwargs or {})


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=2, dilation=2)
        self.layers = nn.ModuleList([nn.Linear(256, 256), nn.Linear(256, 40)])

    def forward(self, x):
        x = self.stem(x).flatten(1)
        for layer in self.layers:
            x = layer(x).relu()  # the layers
        return x * 0.123456789


if tool := os.environ.get("CUDA_INJECTION64_PATH"):
    ctypes.CDLL(tool).InitializeInjection()
    driver.stand_in_load(None, ctypes.c_uint64(0))
    time.sleep(0.3)  # as CUDA takes to start
torch.manual_seed(0)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
batches = torch.utils.data.DataLoader(torch.randn(8, 3, 8, 8), 8, num_workers=1)
x = next(iter(batches))
with OnStandIn():
    for _ in range(int(sys.argv[2])):
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        # However slow the host has been, it then has something to wait for.
        driver.stand_in_launch(b"last_kernel", 32, 1024, ctypes.c_uint64(50_000_000))
        driver.stand_in_synchronize()  # outside any op
        driver.stand_in_launch(b"own_kernel", 32, 1024, ctypes.c_uint64(1000))
        time.sleep(0.01)
driver.stand_in_synchronize()
print(loss.item())
