"""The calls of TensorFlow Serving's API, whether they come by gRPC or by REST."""

from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import (
    GetModelMetadataRequest,
    GetModelMetadataResponse,
    SignatureDefMap,
)
from tensorflow_serving.apis.get_model_status_pb2 import (
    GetModelStatusRequest,
    GetModelStatusResponse,
)
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfattnrec.serving.servable import RequestError, Servable
from tfattnrec.serving.watcher import Watcher

METADATA_FIELD = "signature_def"


class Service:
    def __init__(self, name: str, watcher: Watcher) -> None:
        self._name, self._watcher = name, watcher

    def find(self, spec: ModelSpec) -> Servable:
        """The version that is to answer a request."""
        if not spec.name:
            raise RequestError("The request names no model.")
        if spec.HasField("version_label"):
            label = spec.version_label
            raise RequestError(f"Unknown version label {label!r}: this server has no labels.")
        self._check_name(spec)
        servable = self._watcher.servable
        if servable is None:
            raise RequestError(f"No version of {self._name!r} is loaded.", StatusCode.NOT_FOUND)
        if spec.HasField("version") and spec.version.value != servable.version:
            message = f"This server has only version {servable.version} of {self._name!r}."
            raise RequestError(message, StatusCode.NOT_FOUND)
        return servable

    def metadata(self, request: GetModelMetadataRequest) -> GetModelMetadataResponse:
        if set(request.metadata_field) != {METADATA_FIELD}:
            raise RequestError(f"metadata_field must be {METADATA_FIELD}.")
        servable = self.find(request.model_spec)
        response = GetModelMetadataResponse()
        response.model_spec.name, response.model_spec.version.value = self._name, servable.version
        response.metadata[METADATA_FIELD].Pack(SignatureDefMap(signature_def=servable.signatures))
        return response

    def status(self, request: GetModelStatusRequest) -> GetModelStatusResponse:
        if not request.HasField("model_spec"):
            raise RequestError("The request names no model.")
        spec, statuses = request.model_spec, self._watcher.statuses
        self._check_name(spec)
        numbers = [spec.version.value] if spec.HasField("version") else sorted(statuses)[::-1]
        if numbers[0] not in statuses:
            message = f"This server has not seen version {numbers[0]} of {self._name!r}."
            raise RequestError(message, StatusCode.NOT_FOUND)
        return GetModelStatusResponse(model_version_status=[statuses[n] for n in numbers])

    def _check_name(self, spec: ModelSpec) -> None:
        if spec.name != self._name:
            message = f"This server has the model {self._name!r}, not {spec.name!r}."
            raise RequestError(message, StatusCode.NOT_FOUND)
