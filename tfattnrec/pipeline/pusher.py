"""A Pusher whose versions appear whole, and are numbered as `publish` numbers them."""

import shutil
from typing import Any

from google.protobuf import json_format
from tfx import types
from tfx import v1 as tfx
from tfx.components.pusher import executor

from tfattnrec.export import publish_copy

Artifacts = dict[str, list[types.Artifact]]


class PublishingExecutor(executor.Executor):
    """TFX's own copies into the numbered folder, where a server may find half a model."""

    def Do(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> None:
        (pushed,) = output_dict["pushed_model"]
        if not self.CheckBlessing(input_dict):
            self._MarkNotPushed(pushed)
            return
        model = self.GetModelPath(input_dict)
        target = json_format.Parse(exec_properties["push_destination"], tfx.proto.PushDestination())
        shutil.copytree(model, pushed.uri, dirs_exist_ok=True)
        version = publish_copy(model, target.filesystem.base_directory)
        self._MarkPushed(pushed, str(version), version.name)
