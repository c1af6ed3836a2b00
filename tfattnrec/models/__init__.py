"""The models. Each takes a schema and its options: `DIN(train.schema, embedding_dim=16)`."""

from tfattnrec.models.ranking.din import DIN
from tfattnrec.models.ranking.embedding_mlp import EmbeddingMLP
from tfattnrec.models.ranking.history_model import HistoryModel
from tfattnrec.models.registry import get_model, register, registered

__all__ = ["DIN", "EmbeddingMLP", "HistoryModel", "get_model", "register", "registered"]
