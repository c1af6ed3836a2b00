"""Where a pipeline keeps things, and how its steps reach them."""

import os
import re
from pathlib import Path

from tfattnrec.config import Config
from tfattnrec.models import unique_name
from tfattnrec.models.configured import model_class


def mounted(location: str) -> Path:
    """Vertex AI names artifacts by gs:// addresses, and mounts their buckets under /gcs."""
    return Path(re.sub("^gs://", "/gcs/", location))


def pipeline_name(config: Config) -> str:
    return unique_name(model_class(config))


def serving_base(config: Config, root: str) -> str:
    return os.path.join(root, "serving", pipeline_name(config))
