"""The pipeline on a cluster: open-source Kubeflow Pipelines 2, or Vertex AI Pipelines."""

from tfattnrec.pipeline.kubeflow.compiling import compile_pipeline
from tfattnrec.pipeline.kubeflow.node import run_node
from tfattnrec.pipeline.kubeflow.submitting import submit

__all__ = ["compile_pipeline", "run_node", "submit"]
