"""Training scripts that know nothing of tensorpath, and print their losses exactly.

The argument chooses one. Each runs long enough for steady steps.
"""

import os
import sys
import time

import torch
from torch import nn

STEPS = 150


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))


def batches(workers=0):
    data = torch.randn(256, 8, 1024, generator=torch.Generator().manual_seed(1))
    order = [i % len(data) for i in range(32 * STEPS)]
    return torch.utils.data.DataLoader(data, 32, sampler=order, num_workers=workers)


def train(model, loader):
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    for batch in loader:
        x = batch.cuda().repeat(16, 1, 1)
        loss = (model(x) - x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if os.environ.get("RANK", os.environ.get("OMPI_COMM_WORLD_RANK", "0")) == "0":
            print(loss.item().hex(), flush=True)


def plain():
    train(network().cuda(), batches())


def workers():
    model = network().cuda()
    for _ in range(2):  # the second epoch forks its workers from a process that is being recorded
        train(model, batches(2))
    sys.exit(3)


def compiled():
    train(torch.compile(network().cuda()), batches())


def graphs():
    train(torch.compile(network().cuda(), mode="reduce-overhead"), batches())


def killed():
    plain()
    time.sleep(0.5)
    os.kill(os.getpid(), 9)


def data_parallel(backend):
    torch.distributed.init_process_group(backend)
    train(nn.parallel.DistributedDataParallel(network().cuda()), batches())
    torch.distributed.destroy_process_group()


def gloo():
    data_parallel("gloo")


def nccl():
    # NCCL lets ranks share a GPU only if it takes them for different hosts.
    os.environ |= {"NCCL_HOSTID": os.environ["RANK"], "NCCL_SOCKET_IFNAME": "lo"}
    data_parallel("nccl")


def lightning():
    import lightning

    class Autoencoder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def training_step(self, batch, _):
            x = batch.repeat(16, 1, 1)
            loss = (self.network(x) - x).square().mean()
            print(loss.item().hex())
            return loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 1e-4)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(max_epochs=1, devices=1, **quiet).fit(Autoencoder(), batches())


def trainer():
    import transformers

    transformers.set_seed(0)
    config = transformers.GPT2Config(n_layer=2, vocab_size=1024, attn_implementation="eager")
    tokens = [{"input_ids": row, "labels": row} for row in torch.randint(1024, (8 * STEPS, 256))]
    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=1, save_strategy="no", disable_tqdm=True, logging_strategy="no"
    )
    run = transformers.Trainer(transformers.GPT2LMHeadModel(config), arguments, None, tokens)
    run.remove_callback(transformers.PrinterCallback)
    print(run.train().training_loss.hex())


globals()[sys.argv[1]]()
