"""Triton, Numba and JAX programs, as written in a hurry and tuned. The argument chooses one."""

import sys
import time

import numpy as np
import torch
import triton
import triton.language as tl

SIZE = 4096


def repeat(launch, seconds=2.5):
    launch()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        launch()
        torch.cuda.synchronize()


@triton.jit
def product(a, b, c, size: tl.constexpr, tile: tl.constexpr, precision: tl.constexpr):
    rows = tl.program_id(0) * tile + tl.arange(0, tile)
    columns = tl.program_id(1) * tile + tl.arange(0, tile)
    total = tl.zeros((tile, tile), tl.float32)
    for start in range(0, size, 32):
        inner = start + tl.arange(0, 32)
        left = tl.load(a + rows[:, None] * size + inner)
        right = tl.load(b + columns * size + inner[:, None])
        total = tl.dot(left, right, total, input_precision=precision)  # the product
    tl.store(c + rows[:, None] * size + columns, total)


@triton.jit
def normalize(x, width: tl.constexpr):
    at = x + tl.program_id(0) * width + tl.arange(0, width)
    values = tl.load(at)
    values -= tl.sum(values) / width
    tl.store(at, values * tl.rsqrt(tl.sum(values * values) / width + 1e-5))


def triton_product(dtype, tile, precision="tf32", kernel=product):
    a = torch.randn(SIZE, SIZE, dtype=dtype, device="cuda")
    c = torch.empty(SIZE, SIZE, device="cuda")
    repeat(lambda: kernel[SIZE // tile, SIZE // tile](a, a, c, SIZE, tile, precision))


def triton_autotuned():
    choices = [triton.Config({}, warps, stages) for warps in (4, 8) for stages in (2, 3, 4, 5)]
    triton_product(torch.float16, 128, kernel=triton.autotune(choices, ["size"])(product))


def triton_norm(warps):
    x = torch.randn(4096, 16384, device="cuda")
    repeat(lambda: normalize[len(x),](x, x.shape[1], num_warps=warps))


def numba_kernels():
    np.row_stack = np.vstack  # which NumPy 2.5 dropped, and numba-cuda still looks for
    from numba import cuda

    return cuda


def numba_product():
    cuda = numba_kernels()

    @cuda.jit(lineinfo=True)
    def matmul(a, c):
        i, j = cuda.grid(2)
        total = np.float32(0)
        for k in range(len(a)):
            total += a[j, k] * a[k, i]
        c[j, i] = total

    a = cuda.to_device(np.ones((1024, 1024), np.float32))
    c = cuda.device_array_like(a)
    repeat(lambda: matmul[(64, 64), (16, 16)](a, c))


def numba_map(constant, blocks=8192):
    cuda = numba_kernels()
    rate, one = constant(3.7), constant(1)

    @cuda.jit
    def logistic(values):
        for i in range(cuda.grid(1), len(values), cuda.gridsize(1)):
            x = values[i]
            for _ in range(1000):
                x = np.float32(rate * x * (one - x))
            values[i] = x

    values = cuda.to_device(np.full(1 << 21, 0.3, np.float32))
    repeat(lambda: logistic[blocks, 256](values))


def jax_loop():
    import jax
    import jax.numpy as jnp

    @jax.jit
    def step(weights, x):
        gradient = jax.grad(lambda w: jnp.tanh(jnp.dot(x, w, precision="highest")).mean())
        return weights - gradient(weights)

    weights, x = jnp.ones((SIZE, SIZE)), jnp.ones((SIZE, SIZE))
    for _ in range(500):
        weights = step(weights, x).block_until_ready()


PROGRAMS = {
    "triton_ieee": lambda: triton_product(torch.float32, 64, "ieee"),
    "triton_tf32": lambda: triton_product(torch.float32, 128),
    "triton_tiny": lambda: triton_product(torch.float16, 16),
    "triton_autotuned": triton_autotuned,
    "triton_spilled": lambda: triton_norm(1),
    "triton_unspilled": lambda: triton_norm(16),
    "numba_product": numba_product,
    "numba_double": lambda: numba_map(np.float64),
    "numba_few": lambda: numba_map(np.float32, 16),
    "numba_tuned": lambda: numba_map(np.float32),
    "jax": jax_loop,
}
PROGRAMS[sys.argv[1]]()
