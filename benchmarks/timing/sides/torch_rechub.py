"""Torch-RecHub's DIN, DIEN, BST and NARM. Its SASRec has another loss than ours."""

import torch
from torch.nn import functional
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models import matching, ranking

from timing import cases
from timing.sides.pytorch import Batch, TorchSide


class Side(TorchSide):
    package = "torch-rechub"

    def build(self, rows: int) -> torch.nn.Module:
        if self.case.model == "narm":
            session = SequenceFeature("history", rows, cases.SESSION_WIDTH, "concat")
            dropouts = cases.NARM_INPUT_DROPOUT, cases.NARM_STATE_DROPOUT
            return matching.NARM(session, cases.SESSION_WIDTH, *dropouts)

        # Its models demand a feature beside the items, so they get the cheapest one.
        other = [SparseFeature("constant", 1, 1)]
        item = [SparseFeature("item", rows, cases.WIDTH, padding_idx=0)]
        clicks, negatives = (
            [SequenceFeature(name, rows, cases.WIDTH, "concat", shared_with="item", padding_idx=0)]
            for name in ("history", "negatives")
        )
        final = {"dims": cases.HIDDEN}  # Its DIN and DIEN always have Dice, and its BST has ReLU.
        if self.case.model == "dien":
            return ranking.DIEN(other, clicks, negatives, item, final, alpha=1)
        if self.case.model == "din":
            return ranking.DIN(other, clicks, item, final, {"dims": cases.ATTENTION})
        model = ranking.BST(other, clicks, item, final, cases.BST_HEADS, dropout=0)
        # No argument changes its feed-forward width from PyTorch's 2,048 to ours.
        (block,) = model.transformer_layers.layers
        block.linear1 = torch.nn.Linear(cases.WIDTH, 2 * cases.WIDTH)
        block.linear2 = torch.nn.Linear(2 * cases.WIDTH, cases.WIDTH)
        return model

    def prepared(self, tensors: Batch) -> Batch:
        more = {"constant": torch.zeros_like(tensors["item"])}
        if self.case.model == "dien":
            history = tensors["history"]
            drawn = tensors["item"][torch.randint(len(history), history.shape)]
            more["negatives"] = drawn * (history > 0)
        return tensors | more

    def scores(self, batch: Batch) -> torch.Tensor:
        if self.case.model == "narm":  # It needs the longest session to fill the batch.
            return self.model({"history": batch["history"][:, : batch["length"].max()]})
        return self.model(batch)[0] if self.case.model == "dien" else self.model(batch)

    def loss(self, batch: Batch) -> torch.Tensor:
        if self.case.model == "narm":
            return functional.cross_entropy(self.scores(batch), batch["item"])
        scores, auxiliary = (
            self.model(batch) if self.case.model == "dien" else (self.scores(batch), 0)
        )
        return functional.binary_cross_entropy(scores, batch["label"]) + auxiliary
