"""Trains a small CNN on handwritten digits, with every matrix product in simulated ReRAM.

It needs tensorpath and scikit-learn, which brings the data: 1,797 digits of 8 x 8 pixels from
E. Alpaydin and C. Kaynak's Optical Recognition of Handwritten Digits, in the UCI repository.
Biases, ReLU, pooling and the loss stay in NumPy.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from tensorpath import InputError, pim

Array = NDArray[np.float32]
Labels = NDArray[np.int64]
Product = Callable[[Array, Array], Array]

BATCH = 32
DIVERGED = 1e6  # far beyond any score of a network that still learns
DESIGNS = ("fp32", "hybrid", "analog-only")


@dataclass
class Unit:
    """How one layer computes."""

    forward: Product
    data_gradient: Product
    weight_gradient: Product
    update: Callable[[Array, Array, float], Array]


def on_crossbars(settings: dict[str, str], seed: int) -> Product:
    """The right operand is written for each product, as it changes at every step."""
    crossbars = pim.Crossbars(settings, seed=seed)

    def product(streamed: Array, held: Array) -> Array:
        crossbars.write(held)
        return crossbars.multiply(streamed)

    return product


def make_unit(design: str, settings: dict[str, str], seeds: Iterator[int]) -> Unit:
    chosen = pim.simulate(settings=settings).data["settings"]

    def on_arrays(a: Array, b: Array) -> Array:
        return pim.matmul(a, b, type=chosen["digital.type"]["value"])

    def update_on_arrays(weights: Array, gradient: Array, rate: float) -> Array:
        return pim.add(weights, pim.multiply(gradient, -rate, type="fp32"), type="fp32")

    def update_in_fixed_point(weights: Array, gradient: Array, rate: float) -> Array:
        exact = weights - rate * gradient
        _, exponent = np.frexp(np.abs(exact).max())
        step = 2.0 ** (int(exponent) + 1 - chosen["analog.weight_bits"]["value"])
        return np.asarray(np.round(exact / step) * step, np.float32)

    if design == "fp32":
        return Unit(np.matmul, np.matmul, np.matmul, lambda w, gradient, rate: w - rate * gradient)
    forward, data, weight = (on_crossbars(settings, next(seeds)) for _ in range(3))
    if design == "hybrid":
        return Unit(forward, on_arrays, on_arrays, update_on_arrays)
    return Unit(forward, data, weight, update_in_fixed_point)


class Linear:
    def __init__(self, inputs: int, outputs: int, unit: Unit, random: np.random.Generator) -> None:
        self.unit = unit
        self.weights = random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)).astype(np.float32)
        self.bias = np.zeros(outputs, np.float32)

    def forward(self, x: Array) -> Array:
        self.x = x
        return self.unit.forward(x, self.weights) + self.bias

    def input_gradient(self, gradient: Array) -> Array:
        return self.unit.data_gradient(gradient, self.weights.T)

    def learn(self, gradient: Array, rate: float) -> None:
        of_weights = self.unit.weight_gradient(self.x.T, gradient)
        self.weights = self.unit.update(self.weights, of_weights, rate)
        self.bias -= rate * gradient.sum(0)


class Block:
    """A 3 x 3 convolution, ReLU and 2 x 2 max pooling, on [images, height, width, channels]."""

    def __init__(self, inputs: int, outputs: int, unit: Unit, random: np.random.Generator) -> None:
        self.linear = Linear(9 * inputs, outputs, unit, random)

    def forward(self, x: Array) -> Array:
        images, size, _, _ = self.shape = x.shape
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = sliding_window_view(sliding_window_view(padded, 3, 1), 3, 2)
        y = self.linear.forward(windows.reshape(images * size * size, -1))
        y = np.maximum(y, 0).reshape(images, size // 2, 2, size // 2, 2, -1)
        pooled = y.max((2, 4), keepdims=True)
        winners = (y == pooled) & (y > 0)
        self.shares = winners / np.maximum(winners.sum((2, 4), keepdims=True), 1)
        return np.asarray(pooled[:, :, 0, :, 0])

    def unpooled(self, gradient: Array) -> Array:
        spread = gradient[:, :, None, :, None] * self.shares
        return np.asarray(spread.reshape(-1, gradient.shape[-1]), np.float32)

    def input_gradient(self, gradient: Array) -> Array:
        images, size, _, channels = self.shape
        windows = self.linear.input_gradient(gradient).reshape(*self.shape, 3, 3)
        padded = np.zeros((images, size + 2, size + 2, channels), np.float32)
        for row, column in np.ndindex(3, 3):
            padded[:, row : row + size, column : column + size] += windows[..., row, column]
        return padded[:, 1:-1, 1:-1]


class Network:
    def __init__(self, design: str, settings: dict[str, str], seed: int) -> None:
        random = np.random.default_rng(seed)
        seeds = iter(range(100 * seed, 100 * seed + 100))
        self.first = Block(1, 8, make_unit(design, settings, seeds), random)
        self.second = Block(8, 16, make_unit(design, settings, seeds), random)
        self.last = Linear(64, 10, make_unit(design, settings, seeds), random)

    def forward(self, images: Array) -> Array:
        features = self.second.forward(self.first.forward(images))
        return self.last.forward(features.reshape(len(images), -1))

    def step(self, images: Array, labels: Labels, rate: float) -> None:
        scores = self.forward(images)
        if not np.abs(scores).max() < DIVERGED:
            raise FloatingPointError
        odds = np.exp(scores - scores.max(1, keepdims=True))
        at_last = np.asarray(odds / odds.sum(1, keepdims=True), np.float32)
        at_last[np.arange(len(labels)), labels] -= 1
        at_last /= len(labels)
        at_second = self.second.unpooled(self.last.input_gradient(at_last).reshape(-1, 2, 2, 16))
        at_first = self.first.unpooled(self.second.input_gradient(at_second))
        self.last.learn(at_last, rate)
        self.second.linear.learn(at_second, rate)
        self.first.linear.learn(at_first, rate)


def accuracy(design: str, settings: dict[str, str], seed: int, epochs: int) -> float:
    """In percent, on a quarter of the digits. A seed gives each design the same start."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 8, 8, 1)
    random = np.random.default_rng([seed, 1])
    held_out, taught = np.split(random.permutation(len(images)), [len(images) // 4])
    network = Network(design, settings, seed)
    for epoch in range(epochs):
        for batch in np.array_split(random.permutation(taught), len(taught) // BATCH):
            network.step(images[batch], labels[batch], 0.2 * (1 - epoch / epochs))
    right = sum(
        int((network.forward(images[batch]).argmax(1) == labels[batch]).sum())
        for batch in np.array_split(held_out, len(held_out) // BATCH)
    )
    return 100 * right / len(held_out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    if min(arguments.seeds, arguments.epochs) < 1:
        parser.error("--seeds and --epochs must be at least 1")
    settings = {key: value for key, _, value in (text.partition("=") for text in arguments.set)}
    try:
        pim.Crossbars(settings)
    except InputError as error:
        parser.error(str(error))
    print("Accuracy on held-out digits, in percent, by seed. All but fp32 are simulated.")
    for design in DESIGNS:
        print(f"{design:12}", end="", flush=True)
        found = []
        for seed in range(arguments.seeds):
            try:
                found.append(accuracy(design, settings, seed, arguments.epochs))
                print(f"{found[-1]:6.1f}", end="", flush=True)
            except FloatingPointError:
                print(f"{'-':>6}", end="", flush=True)
        lost = arguments.seeds - len(found)
        mean = f"{statistics.mean(found):.2f}" if found else "-"
        print(f"   mean {mean}" + (f", without {lost} that diverged" if lost else ""))


if __name__ == "__main__":
    main()
