"""ExampleGen's summary of the data, which later steps read in place of the data."""

from tfx.types.standard_artifacts import Examples

from tfattnrec.pipeline.locations import mounted
from tfattnrec.provenance import DataSummary

SUMMARY_FILE = "summary.json"
"""Beside the splits of ExampleGen's `examples`."""


def summary_of(examples: Examples) -> DataSummary:
    return DataSummary.model_validate_json((mounted(examples.uri) / SUMMARY_FILE).read_bytes())
