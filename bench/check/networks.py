"""Small neural networks over named features, as src/analysis/cost/small_networks.hpp reads them."""

import collections
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

NETWORKS = 5
WIDTHS = (64, 64, 64)
STEPS = 20_000
BATCH = 256
NOISE = 0.02
COMMON_SHARE = 0.03

Loss = Callable[[Tensor, Tensor], Tensor]


class Input(NamedTuple):
    feature: str
    low: int
    high: int

    def of(self, value: int) -> float:
        if self.low == self.high:
            return float(value == self.low)
        start = math.log1p(self.low)
        return 4 * (math.log1p(value) - start) / (math.log1p(self.high) - start) - 2


def inputs_for(table: list[dict[str, int]]) -> list[Input]:
    """Libraries choose kernels by exact sizes, so each common value is an input of its own."""
    inputs = []
    for feature in table[0]:
        counts = collections.Counter(row[feature] for row in table)
        if len(counts) > 1:
            inputs.append(Input(feature, min(counts), max(counts)))
        if len(counts) > 2:
            common = [value for value, count in counts.items() if count > COMMON_SHARE * len(table)]
            inputs += [Input(feature, value, value) for value in sorted(common)]
    return inputs


def trained(x: Tensor, y: Tensor, loss: Loss) -> list[nn.Linear]:
    layers = [nn.Linear(*each) for each in itertools.pairwise((x.shape[1], *WIDTHS, y.shape[1]))]
    network = nn.Sequential(*[each for layer in layers for each in (layer, nn.SiLU())][:-1])
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=STEPS)
    for rows in torch.randint(len(x), (STEPS, BATCH)):
        optimizer.zero_grad()
        noisy = x[rows] + NOISE * torch.randn(BATCH, x.shape[1])
        torch.autograd.backward(loss(network(noisy), y[rows]))
        optimizer.step()
        schedule.step()
    return layers


def fitted_rows(table: list[dict[str, int]], targets: list[list[float]], loss: Loss) -> list[str]:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs = inputs_for(table)
    x = torch.tensor([[each.of(row[each.feature]) for each in inputs] for row in table])
    rows = [f"input\t{each.feature} {each.low} {each.high}" for each in inputs]
    for _ in range(NETWORKS):
        rows.append("network\t")
        for layer in trained(x, torch.tensor(targets), loss):
            units = torch.cat([layer.bias[:, None], layer.weight], 1).mul(1000).round().int()
            rows += ["layer\t", *("unit\t" + " ".join(map(str, unit)) for unit in units.tolist())]
    return rows
