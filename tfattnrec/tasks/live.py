"""The signatures of an export, run in this process with nothing written or served."""

from collections.abc import Mapping
from typing import Any

from tfattnrec.backend import tf
from tfattnrec.errors import InputError
from tfattnrec.protocol import broken_rule
from tfattnrec.tasks.rules import Tensors
from tfattnrec.tasks.task import Signature


class Caller:
    """Follows the model's weights as they change. A signature is traced when first called."""

    def __init__(self, signatures: Mapping[str, Signature]) -> None:
        self._signatures = signatures
        self._functions = {
            name: tf.function(each.function, [each.inputs], autograph=False)
            for name, each in signatures.items()
        }

    def __call__(self, signature: str, request: Mapping[str, Any]) -> Tensors:
        try:
            return self._functions[signature]({**self._signatures[signature].defaults, **request})
        except tf.errors.InvalidArgumentError as error:
            raise InputError(broken_rule(error.message)) from None
