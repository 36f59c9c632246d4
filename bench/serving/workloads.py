"""Whole models, to which none of the two rules' constants is fitted."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import torch
import transformers
from torch.nn import Module
from torch.nn.attention import sdpa_kernel

from serving.cases import BACKENDS, HALF, Case, Step, with_each_backend
from serving.fp8_linear import add_fp8_weights


def language_model(kind: str, layers: int, sizes: tuple[int, int, int, int, int]) -> Module:
    width, inner, heads, key_heads, words = sizes
    config = transformers.AutoConfig.for_model(
        kind,
        hidden_size=width,
        intermediate_size=inner,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        vocab_size=words,
        num_hidden_layers=layers,
        max_position_embeddings=16384,
        pad_token_id=0,
        sliding_window=None,
    )
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def decoding(build: Callable[[], Module], batch: int, prompt: int = 0) -> dict[str, Step]:
    """Three tokens, after a prompt that is a part of the step only if its length is given.

    The fix converts the layers from some size on, so there is a variant for each size.
    """
    model = build().eval()
    layers = add_fp8_weights(model)
    tokens = torch.randint(1, 1000, (batch, prompt or 1), device="cuda")

    @torch.no_grad()
    def step(least_weights: float) -> None:
        for either in layers:
            either.in_fp8 = either.packed.numel() >= least_weights
        with sdpa_kernel(BACKENDS["flash"]):
            result = model(tokens, use_cache=True, logits_to_keep=1)
            for _ in range(3 if prompt else 2):
                result = model(tokens[:, :1], past_key_values=result.past_key_values)

    sizes = sorted({either.packed.numel() for either in layers})
    return {"bf16": partial(step, math.inf)} | {f"fp8_{n}": partial(step, n) for n in sizes}


def attending(build: Callable[[], Module], shape: tuple[int, ...], trains: bool) -> dict[str, Step]:
    model = build().base_model
    is_image = len(shape) == 4
    x = torch.randn(shape, **HALF) if is_image else torch.randint(1, 1000, shape, device="cuda")

    def step() -> None:
        with torch.set_grad_enabled(trains):
            y = model(x).last_hidden_state
        if trains:
            y.sum().backward()
            model.zero_grad()

    heads = model.config.num_attention_heads
    return with_each_backend(step, getattr(model.config, "num_key_value_heads", heads) < heads)


def vision_transformer(side: int, width: int = 768, heads: int = 12, patch: int = 16) -> Module:
    config = transformers.ViTConfig(
        image_size=side,
        patch_size=patch,
        hidden_size=width,
        intermediate_size=4 * width,
        num_attention_heads=heads,
        num_hidden_layers=3,
    )
    return transformers.ViTModel(config).to(**HALF)


LLAMA_8B = partial(language_model, "llama", sizes=(4096, 14336, 32, 8, 128256))
LLAMA_1B = partial(language_model, "llama", sizes=(2048, 8192, 32, 8, 128256))
QWEN_7B = partial(language_model, "qwen2", sizes=(3584, 18944, 28, 4, 152064))
QWEN_1B = partial(language_model, "qwen2", sizes=(1536, 8960, 12, 2, 151936))
QWEN_SMALL = partial(language_model, "qwen2", sizes=(896, 4864, 14, 2, 151936))
MISTRAL = partial(language_model, "mistral", sizes=(4096, 14336, 32, 8, 32000))
PHI = partial(language_model, "phi3", sizes=(3072, 8192, 32, 32, 32064))
SMOL = partial(language_model, "llama", sizes=(960, 2560, 15, 5, 49152))
LLAMA_3B = partial(language_model, "llama", sizes=(3072, 8192, 24, 8, 128256))
LLAMA_13B = partial(language_model, "llama", sizes=(5120, 13824, 40, 40, 32000))
QWEN_4B = partial(language_model, "qwen3", sizes=(2560, 9728, 32, 8, 151936))
QWEN_14B = partial(language_model, "qwen2", sizes=(5120, 13824, 40, 8, 152064))
GEMMA = partial(language_model, "gemma", sizes=(2048, 16384, 8, 1, 256000))
YI = partial(language_model, "llama", sizes=(4096, 11008, 32, 4, 64000))
TINY_LLAMA = partial(language_model, "llama", sizes=(2048, 5632, 32, 4, 32000))
PYTHIA = partial(language_model, "gpt_neox", sizes=(2560, 10240, 32, 32, 50304))


def held_out() -> Iterator[Case]:
    for name, model, batch, prompt in [
        ("llama8b_batch1", LLAMA_8B, 1, 0),
        ("llama1b_batch4", LLAMA_1B, 4, 0),
        ("qwen7b_batch32", QWEN_7B, 32, 0),
        ("qwen1b_batch1", QWEN_1B, 1, 0),
        ("mistral_batch8", MISTRAL, 8, 0),
        ("phi_batch48", PHI, 48, 0),
        ("qwen_small_batch1", QWEN_SMALL, 1, 0),
        ("phi_prompt", PHI, 1, 512),
    ]:
        make = partial(decoding, partial(model, 6), batch, prompt)
        yield Case(name, make)
    for name, build, shape, trains in [
        ("mistral_prefill_16k", partial(MISTRAL, 2), (1, 16384), False),
        ("llama1b_train_4k", partial(LLAMA_1B, 2), (1, 4096), True),
        ("qwen1b_train_6k", partial(QWEN_1B, 2), (1, 6144), True),
        ("smol_train_3k", partial(SMOL, 3), (2, 3072), True),
        ("phi_prefill_4k", partial(PHI, 2), (2, 4096), False),
        ("vit_train_512", partial(vision_transformer, 512), (8, 3, 512, 512), True),
        ("vit_infer_1024", partial(vision_transformer, 1024), (2, 3, 1024, 1024), False),
    ]:
        yield Case(name, partial(attending, build, shape, trains))


def further() -> Iterator[Case]:
    for name, model, batch in [
        ("llama3b_batch2", LLAMA_3B, 2),
        ("llama13b_batch4", LLAMA_13B, 4),
        ("qwen4b_batch16", QWEN_4B, 16),
        ("qwen14b_batch24", QWEN_14B, 24),
        ("gemma_batch1", GEMMA, 1),
        ("yi_batch64", YI, 64),
        ("tiny_llama_batch12", TINY_LLAMA, 12),
        ("pythia_batch1", PYTHIA, 1),
    ]:
        yield Case(name, partial(decoding, partial(model, 4), batch))
    for name, build, shape, trains in [
        ("llama13b_prefill_12k", partial(LLAMA_13B, 2), (1, 12000), False),
        ("qwen4b_train_8k", partial(QWEN_4B, 2), (1, 8192), True),
        ("pythia_train_4k", partial(PYTHIA, 2), (2, 4096), True),
        ("tiny_llama_prefill_10k", partial(TINY_LLAMA, 2), (1, 10000), False),
        (
            "vit_large_train_518",
            partial(vision_transformer, 518, 1024, 16, 14),
            (8, 3, 518, 518),
            True,
        ),
        (
            "vit_huge_infer_896",
            partial(vision_transformer, 896, 1280, 16, 14),
            (2, 3, 896, 896),
            False,
        ),
    ]:
        yield Case(name, partial(attending, build, shape, trains))


def blind() -> Iterator[Case]:
    for name, model, batch, prompt in [
        ("llama3b_prompt", LLAMA_3B, 2, 700),
        ("mistral_prompt", MISTRAL, 1, 200),
        ("pythia_prompt", PYTHIA, 4, 96),
        ("yi_batch3", YI, 3, 0),
        ("llama13b_batch80", LLAMA_13B, 80, 0),
        ("phi_batch6", PHI, 6, 0),
    ]:
        yield Case(name, partial(decoding, partial(model, 3), batch, prompt))
    for name, build, shape, trains in [
        ("llama3b_prefill_7k", partial(LLAMA_3B, 1), (1, 7001), False),
        ("gemma_train_8k", partial(GEMMA, 1), (1, 8192), True),
        ("smol_prefill_2k", partial(SMOL, 2), (4, 2500), False),
        ("phi_train_5k", partial(PHI, 1), (1, 5000), True),
        ("vit_infer_768", partial(vision_transformer, 768, 1024, 16), (6, 3, 768, 768), False),
        ("vit_small_train_448", partial(vision_transformer, 448, 384, 6), (32, 3, 448, 448), True),
    ]:
        yield Case(name, partial(attending, build, shape, trains))
