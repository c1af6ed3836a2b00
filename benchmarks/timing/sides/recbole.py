"""RecBole's NARM and SASRec, fed from arrays instead of from its data loader."""

from types import SimpleNamespace

import torch
from recbole.model.sequential_recommender.narm import NARM
from recbole.model.sequential_recommender.sasrec import SASRec

from timing import cases
from timing.sides.pytorch import Batch, TorchSide

SHARED = {
    "USER_ID_FIELD": "user",
    "ITEM_ID_FIELD": "item",
    "LIST_SUFFIX": "_list",
    "ITEM_LIST_LENGTH_FIELD": "length",
    "NEG_PREFIX": "negative_",
    "MAX_ITEM_LIST_LENGTH": cases.HISTORY,
    "device": "cpu",
    "loss_type": "CE",
    "hidden_size": cases.SESSION_WIDTH,
}
MODELS = {
    "narm": (
        NARM,
        {
            "embedding_size": cases.SESSION_WIDTH,
            "n_layers": 1,
            "dropout_probs": (cases.NARM_INPUT_DROPOUT, cases.NARM_STATE_DROPOUT),
        },
    ),
    "sasrec": (
        SASRec,
        {
            "n_layers": cases.SASREC_BLOCKS,
            "n_heads": cases.SASREC_HEADS,
            "inner_size": cases.SESSION_WIDTH,
            "hidden_act": "relu",
            "hidden_dropout_prob": cases.SASREC_DROPOUT,
            "attn_dropout_prob": 0,  # Ours drops no attention weights.
            "layer_norm_eps": 1e-6,
            "initializer_range": 0.02,
        },
    ),
}


class Side(TorchSide):
    package = "recbole"

    def build(self, rows: int) -> torch.nn.Module:
        model, options = MODELS[self.case.model]
        return model(SHARED | options, SimpleNamespace(num=lambda field: rows))

    def prepared(self, tensors: Batch) -> Batch:
        return tensors | {"item_list": tensors["history"]}

    def scores(self, batch: Batch) -> torch.Tensor:
        return self.model.full_sort_predict(batch)

    def loss(self, batch: Batch) -> torch.Tensor:
        return self.model.calculate_loss(batch)
