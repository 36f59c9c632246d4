"""Long runs of an accelerated model follow the plain one's."""

import copy

import pytest

torch = pytest.importorskip("torch")

import tensorpath  # noqa: E402
from accelerate_support import (  # noqa: E402
    accelerated,
    everything_pays,  # noqa: F401
    network,
    on_each_device,
    our_ops,
)
from test_backend import ours_win  # noqa: E402, F401
from torch.nn import functional  # noqa: E402

pytestmark = pytest.mark.usefixtures("everything_pays")


def losses_of(model, images, labels):
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.5), []
    for step in range(200):
        batch = slice(step % 8 * 16, step % 8 * 16 + 16)
        loss = functional.cross_entropy(model(images[batch]), labels[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def assert_follows_the_plain_losses(prepare, device):
    labels = torch.randint(11, (128,), device=device)
    images = torch.randn(11, 3, 16, 16, device=device)[labels]
    images += torch.randn_like(images)
    model = network(device)
    fast = prepare(copy.deepcopy(model), images[:16])
    expected, found = losses_of(model, images, labels), losses_of(fast, images, labels)
    assert "tensorpath::convolve" in our_ops(lambda: fast(images[:16]))
    assert expected[-8:].mean() < expected[0] / 4
    assert (found - expected).abs().max() < 0.01 * expected[0]


@on_each_device
def test_two_hundred_training_steps(device):
    assert_follows_the_plain_losses(accelerated, device)


@on_each_device
@pytest.mark.usefixtures("ours_win")
def test_two_hundred_compiled_steps(device):
    assert_follows_the_plain_losses(
        lambda m, _: torch.compile(m, backend=tensorpath.backend), device
    )


@on_each_device
def test_generate_gives_the_same_tokens_and_tied_weights_stay_tied(device):
    transformers = pytest.importorskip("transformers")
    sizes = {"d_model": 48, "encoder_layers": 1, "decoder_layers": 1, "max_source_positions": 20}
    tokens = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
    config = transformers.WhisperConfig(vocab_size=101, init_std=0.3, **sizes, **tokens)
    model = transformers.WhisperForConditionalGeneration(config).to(device).eval()
    sound = torch.randn(2, 80, 40, device=device)
    example = {"input_features": sound, "decoder_input_ids": sound.new_ones(2, 1).long()}
    fast = tensorpath.accelerate(copy.deepcopy(model), example, verbose=False)
    assert fast.proj_out.weight is fast.model.decoder.embed_tokens.weight
    assert "tensorpath::convolve" in our_ops(lambda: fast.generate(sound, max_new_tokens=1))
    assert torch.equal(*(each.generate(sound, max_new_tokens=12) for each in (fast, model)))
