"""SavedModels that take raw ids and need no Python."""

from tfattnrec.export.publishing import publish, publish_copy
from tfattnrec.export.saved_model import write_saved_model

__all__ = ["publish", "publish_copy", "write_saved_model"]
