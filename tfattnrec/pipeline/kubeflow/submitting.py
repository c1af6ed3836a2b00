"""Starting runs of a spec on a Kubeflow Pipelines server."""

import json
import logging
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import kfp
import urllib3
import yaml
from kfp_server_api import ApiException

from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path
from tfattnrec.pipeline.kubeflow.paths import DATA, check_on_a_volume

log = logging.getLogger(__name__)


def submit(
    spec: PathLike,
    host: str,
    *,
    data: str | None = None,
    cron: str | None = None,
    name: str | None = None,
    experiment: str = "tfattnrec",
    namespace: str | None = None,
    service_account: str | None = None,
    token: str | None = None,
    ca_cert: str | None = None,
) -> str:
    """Start a run, or with `cron` a recurring run, and return its id.

    A recurring run takes the place of those with its name in the experiment, which are disabled.
    """
    _check_host(host)
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise InputError("The token file must hold the token alone, on one line.")
    path = local_path(spec)
    default_name, default_data = _describe(path)
    if not (data or default_data):
        raise InputError(f"{path} was compiled without DATA. Give --data.")
    check_on_a_volume(DATA, data or default_data)
    schedule = None if cron is None else _with_seconds(cron)
    job = {
        "job_name": name or default_name,
        "pipeline_package_path": str(path),
        "params": {DATA: data or default_data},
        "service_account": service_account,
    }
    try:
        with redirect_stdout(sys.stderr):  # The client prints links.
            client = kfp.Client(
                host, namespace=namespace or "kubeflow", existing_token=token, ssl_ca_cert=ca_cert
            )
            found = client.create_experiment(experiment, namespace=namespace)
            job["experiment_id"] = _required(found.experiment_id, host)
            if schedule is None:
                return _required(client.run_pipeline(**job).run_id, host)
            return _schedule(client, job, schedule, host)
    except ApiException as error:
        raise InputError(f"{host} refused: {_reason(error)}") from None
    except (urllib3.exceptions.HTTPError, TimeoutError) as error:
        reason = getattr(error, "reason", error)
        raise InputError(f"Cannot reach Kubeflow Pipelines at {host}: {reason}") from None


def _schedule(client: kfp.Client, job: dict[str, Any], cron: str, host: str) -> str:
    same_name = {"operation": "EQUALS", "key": "display_name", "stringValue": job["job_name"]}
    earlier = client.list_recurring_runs(
        page_size=200,
        sort_by="created_at desc",
        experiment_id=job["experiment_id"],
        filter=json.dumps({"predicates": [same_name]}),
    ).recurring_runs
    created = client.create_recurring_run(
        **job, cron_expression=cron, max_concurrency=1, no_catchup=True
    )
    identity = _required(created.recurring_run_id, host)
    for each in earlier or ():
        if each.display_name == job["job_name"] and each.status == "ENABLED":
            client.disable_recurring_run(each.recurring_run_id)
            log.info("Disabled the earlier recurring run %s.", each.recurring_run_id)
    return identity


def _check_host(host: str) -> None:
    """Without a host, the client would look for a cluster by itself."""
    try:
        url = urlsplit(host)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in url.netloc:
        raise InputError("Give --host as http(s)://HOST[:PORT][/PATH], with no password in it.")


def _describe(path: Path) -> tuple[str, str]:
    """The spec's name, and its default for the log."""
    try:
        spec, _platform = yaml.safe_load_all(path.read_bytes())
        parameter = spec["root"]["inputDefinitions"]["parameters"][DATA]
        if path.suffix in (".yaml", ".yml"):
            return spec["pipelineInfo"]["name"], parameter.get("defaultValue", "")
    except (yaml.YAMLError, ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{path} is not a .yaml that `tfattnrec pipeline compile` wrote for Kubeflow.")


def _with_seconds(cron: str) -> str:
    """Kubeflow's first field is the second, so it would take "0 3 * * *" to mean every hour."""
    fields = cron.split()
    if len(fields) == 5:
        return " ".join(["0", *fields])
    if len(fields) == 6 or cron.startswith("@"):
        return cron
    raise InputError(f'--cron takes five fields, as in "0 3 * * *" for 03:00 daily, not {cron!r}.')


def _required(identity: str | None, host: str) -> str:
    if not identity:
        raise InputError(
            f"{host} did not answer as Kubeflow Pipelines does. Check the path, which is often "
            "/pipeline, and whether it wants a login (--token-file)."
        )
    return identity


def _reason(error: ApiException) -> str:
    try:
        message = json.loads(error.body)["message"]
    except (ValueError, LookupError, TypeError):
        message = error.reason
    hint = " Check --token-file and --namespace." if error.status in (401, 403) else ""
    return f"{error.status} {' '.join(str(message).split()).rstrip('.')}.{hint}"
