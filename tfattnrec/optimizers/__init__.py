"""Keras optimisers for models with large embedding tables."""

from tfattnrec.optimizers.row_sparse_adam import RowSparseAdam

__all__ = ["RowSparseAdam"]
