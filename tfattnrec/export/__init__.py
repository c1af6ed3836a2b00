"""SavedModels that take raw ids and need no Python."""

from tfattnrec.export.publishing import publish, roll_back
from tfattnrec.export.saved_model import write_saved_model

__all__ = ["publish", "roll_back", "write_saved_model"]
