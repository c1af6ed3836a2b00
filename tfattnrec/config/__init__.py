"""The settings that the estimator, the command line and the pipeline share."""

from tfattnrec.config.data import (
    AUTO,
    LEAVE_ONE_OUT,
    DataConfig,
    FeatureConfig,
    FileConfig,
    Kind,
    NegativeSampling,
)
from tfattnrec.config.pipeline import KubeflowConfig, PipelineConfig
from tfattnrec.config.settings import COMMA_SEPARATED, Settings
from tfattnrec.config.whole import LOCATION_KEYS, PATH_KEYS, TRAINING_KEYS, Config, parse_value

__all__ = [
    "AUTO",
    "COMMA_SEPARATED",
    "LEAVE_ONE_OUT",
    "LOCATION_KEYS",
    "PATH_KEYS",
    "TRAINING_KEYS",
    "Config",
    "DataConfig",
    "FeatureConfig",
    "FileConfig",
    "Kind",
    "KubeflowConfig",
    "NegativeSampling",
    "PipelineConfig",
    "Settings",
    "parse_value",
]
