"""What the PyTorch peers share: a bare training loop, which does less than their own trainers."""

import itertools
from typing import Any, ClassVar

import torch

from timing import cases, samples
from timing.cases import Job
from timing.sides import AfterStep, versions

Batch = dict[str, torch.Tensor]


class TorchSide:
    package: ClassVar[str]

    def __init__(self, job: Job) -> None:
        torch.set_flush_denormal(True)  # As TensorFlow does. They are slow.
        torch.manual_seed(0)
        self.job, self.case = job, job.case
        self.model = self.build(samples.facts(job)["table_rows"])
        self.optimizer = torch.optim.Adam(self.model.parameters(), cases.LEARNING_RATE, fused=True)

    def build(self, rows: int) -> torch.nn.Module:
        raise NotImplementedError

    def scores(self, batch: Batch) -> torch.Tensor:
        """Click probabilities [B], or the logits of all items [B, I]."""
        raise NotImplementedError

    def loss(self, batch: Batch) -> torch.Tensor:
        raise NotImplementedError

    def prepared(self, tensors: Batch) -> Batch:
        """A part's tensors, with any further inputs that the model needs."""
        return tensors

    def batches(self, part: str) -> list[Batch]:
        tensors = {
            name: torch.tensor(values, dtype=torch.float32 if name == "label" else torch.int64)
            for name, values in samples.read(self.job, part).items()
        }
        return list(samples.sliced(self.prepared(tensors), self.case.batch))

    def run(self, steps: int, after_step: AfterStep) -> None:
        self.model.train()
        for step, batch in zip(range(steps), itertools.cycle(self.batches("train"))):
            self.optimizer.zero_grad()
            self.loss(batch).backward()
            self.optimizer.step()
            after_step(step + 1)

    @torch.no_grad()
    def test(self) -> dict[str, Any]:
        self.model.eval()
        batches, test = self.batches("test"), samples.read(self.job, "test")
        if self.case.task == "ranking":
            quality = samples.auc(test["label"], torch.cat(list(map(self.scores, batches))).numpy())
        else:
            lists = torch.cat([self.scores(b).topk(cases.LIST_LENGTH).indices for b in batches])
            quality = float((lists.numpy() == test["item"][:, None]).any(axis=1).mean())
        return {
            "quality": quality,
            "parameters": sum(weights.numel() for weights in self.model.parameters()),
            "versions": versions(self.package, "torch"),
        }
