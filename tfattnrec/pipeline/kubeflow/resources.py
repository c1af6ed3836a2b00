"""What each task asks its cluster for."""

from tfattnrec.config import KubeflowConfig


def resources(cluster: KubeflowConfig, node: str) -> tuple[float | None, str | None, int]:
    """The cores, memory and GPUs of a node's task."""
    if node != "Trainer":
        return cluster.cpu, cluster.memory, 0
    cpu, memory = cluster.trainer_cpu or cluster.cpu, cluster.trainer_memory or cluster.memory
    return cpu, memory, cluster.gpus
