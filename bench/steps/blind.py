"""The set that `explain` is judged on. No estimate may be fitted to it, only the ranges' width."""

from dataclasses import replace

from steps.cases import Case, Options, Workload
from steps.fixes import UNBLOCK, usual

QWEN = Options(batch=12, length=1024, layers=4, clip=True, update="foreach")
PYTHIA = Options(batch=16, length=1024, layers=4, vocabulary=50304)
WHISPER = Options(batch=32, length=1500, layers=4)
CHARACTERS = Options(batch=32, length=1024)
CHARACTERS_SMALL = Options(batch=8, length=128)
UNET = Options(batch=32, length=256, optimizer="Adam")
VGG = Options(batch=96, optimizer="SGD", channels_last=True)
ONE_IMAGE = Options(batch=1, training=False, precision="fp32")
RECOMMENDER = Options(batch=32768, vocabulary=200_000, optimizer="Adam", precision="fp32")
TAGGER = Options(batch=32, length=1024, layers=3, attention="eager")

WORKLOADS = [
    Workload("qwen3", "blind_models.qwen3", [
        Case("plain", QWEN, usual("unfused-elementwise", "unfused-optimizer")),
        Case("compiled", replace(QWEN, compile="default"), usual("unfused-optimizer")),
        Case("checkpointed", replace(QWEN, checkpointing=True), usual("recomputation"),
             ("stacks",)),
        Case("cache_emptied", replace(QWEN, empty_cache=True), usual("allocator-churn"),
             ("unmarked",)),
    ]),
    Workload("characters", "blind_models.character_model", [
        Case("own_attention", replace(CHARACTERS, attention="eager"), usual("unfused-attention"),
             ("stacks",)),
        Case("small", CHARACTERS_SMALL, {"launch-bound": {"compile": "reduce-overhead"}}),
        Case("small_loop", replace(CHARACTERS_SMALL, update="loop", precision="fp32"),
             usual("unfused-optimizer", "full-precision"), ("unmarked",)),
        Case("graph_fp32", replace(CHARACTERS, batch=8, precision="fp32", graph=True),
             usual("full-precision", "tf32-off")),
    ]),
    Workload("tagger", "blind_jax.tagger", [
        Case("fp32", replace(TAGGER, precision="fp32"), usual("full-precision"), ("unmarked",)),
        Case("bf16", TAGGER, usual("unfused-attention")),
    ], always_compiles=True),
    Workload("digits", "blind_jax.digits", [
        Case("loss_read", Options(batch=512, length=28, precision="fp32", host_reads=True),
             usual("host-sync")),
    ], always_compiles=True),
    Workload("unet", "blind_models.unet", [
        Case("nchw", UNET, usual("channels-first", "launch-bound")),
        Case("nhwc", replace(UNET, channels_last=True), usual("unfused-elementwise"),
             ("unmarked",)),
        Case("fp32", replace(UNET, precision="fp32"), usual("full-precision")),
        Case("anomaly", replace(UNET, anomaly=True), usual("debug-mode")),
    ]),
    Workload("pythia", "blind_models.pythia", [
        Case("odd_vocabulary", replace(PYTHIA, vocabulary=50277),
             {"misaligned-dimension": {"vocabulary": 50304}}),
        Case("fp32", replace(PYTHIA, batch=4, precision="fp32"), usual("tf32-off"), ("unmarked",)),
        Case("small_fp32", replace(PYTHIA, batch=2, length=48, precision="fp32"),
             usual("full-precision"), ("stacks",)),
        Case("norms_logged", replace(PYTHIA, logged="norms", host_reads=True), usual("host-sync")),
    ]),
    Workload("whisper", "blind_models.whisper", [
        Case("eager_attention", replace(WHISPER, batch=16, attention="eager"),
             usual("unfused-attention")),
        Case("plain", WHISPER, usual("unfused-elementwise")),
        Case("blocking", replace(WHISPER, blocking_launches=True), UNBLOCK),
        Case("loss_logged", replace(WHISPER, logged="loss", host_reads=True), usual("host-sync"),
             ("stacks",)),
    ]),
    Workload("vgg", "blind_models.vgg", [
        Case("pageable", replace(VGG, feed="pageable"), usual("pageable-copy"), ("stacks",)),
        Case("no_workers", replace(VGG, batch=48, feed="loader"), usual("input-bound")),
        Case("loop", replace(VGG, update="loop"), usual("unfused-optimizer")),
    ]),
    Workload("efficientnet", "blind_models.efficientnet", [
        Case("one", ONE_IMAGE, usual("launch-bound", "full-precision")),
        Case("one_nchw", replace(ONE_IMAGE, batch=4, precision="autocast"),
             usual("channels-first")),
        Case("many_nchw", replace(ONE_IMAGE, batch=512, precision="bf16"), usual("channels-first")),
    ]),
    Workload("convnext", "blind_models.convnext", [
        Case("serving", Options(batch=256, training=False, precision="bf16", feed="pageable"),
             usual("pageable-copy"), ("unmarked",)),
        Case("cache_emptied", Options(batch=128, empty_cache=True), usual("allocator-churn")),
    ]),
    Workload("phi", "blind_models.phi_generating", [
        Case("generate", Options(batch=4, length=32, layers=4, precision="bf16"),
             {"launch-bound": {"compile": "reduce-overhead"}}),
    ]),
    Workload("recommender", "blind_models.recommender", [
        Case("foreach", replace(RECOMMENDER, update="foreach"), usual("unfused-optimizer")),
        Case("pageable", replace(RECOMMENDER, feed="pageable"), usual("pageable-copy")),
    ]),
    Workload("graph", "blind_models.graph_network", [
        Case("fp32", Options(batch=100_000, layers=3, precision="fp32"),
             usual("full-precision", "tf32-off")),
    ]),
]  # fmt: skip
