"""The TFX pipeline. This is the only package that imports TFX or Beam."""

from tfattnrec.errors import require_extras

require_extras(tfx="tfx")

from tfattnrec.pipeline.definition import create_pipeline  # noqa: E402
from tfattnrec.pipeline.local import Outcome, run_locally  # noqa: E402

__all__ = ["Outcome", "create_pipeline", "run_locally"]
