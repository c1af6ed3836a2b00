"""Where a run trains: on one device, on all of this machine's, or on several workers."""

import functools

from tfattnrec.backend import tf
from tfattnrec.config import Config
from tfattnrec.errors import InputError


def strategy(config: Config) -> tf.distribute.Strategy:
    """The first call must come before any other use of TensorFlow, for workers to find each other.

    A strategy that the caller has opened is kept.
    """
    if tf.distribute.has_strategy():
        return tf.distribute.get_strategy()
    if has_workers(config):
        return _all_workers()
    if config.strategy == "multi-worker":
        raise InputError(
            "`strategy: multi-worker` needs the variable TF_CONFIG, which lists two or more "
            "workers and says which of them this is."
        )
    gpus = tf.config.list_logical_devices("GPU")
    if config.strategy == "mirrored" or (config.strategy == "auto" and len(gpus) > 1):
        devices = gpus or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


def is_chief(config: Config) -> bool:
    """Every worker ends with the same model, and only this one writes it."""
    if not has_workers(config):
        return True
    cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    first = "chief" if "chief" in cluster.cluster_spec().jobs else "worker"
    return (cluster.task_type, cluster.task_id) == (first, 0)


def has_workers(config: Config) -> bool:
    if config.strategy not in ("auto", "multi-worker"):
        return False
    try:
        jobs = tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec().as_dict()
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot read the variable TF_CONFIG: {error}") from None
    return sum(len(jobs.get(job, ())) for job in ("chief", "worker")) > 1


@functools.cache
def _all_workers() -> tf.distribute.Strategy:
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except RuntimeError as error:
        raise InputError(
            f"The workers cannot be joined ({error}). Start training before anything else in "
            "the process uses TensorFlow."
        ) from None
