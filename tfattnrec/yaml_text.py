"""YAML as settings: with each key once, and within limits that no real config comes near."""

import os
from collections import Counter
from typing import Any

import yaml

from tfattnrec.errors import InputError

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2**20, 20, 100_000


def read_yaml(path: str | os.PathLike[str]) -> Any:
    try:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    return parse_yaml(text, str(path))


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        if len(text) > MAX_BYTES:
            raise yaml.YAMLError(f"it is longer than the limit of {MAX_BYTES:,} bytes")
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:  # Such as the date 2024-13-45.
        raise InputError(f"Cannot read {source}: {' '.join(str(error).split())}") from None


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias counts as all that it stands for, which a few lines can make endless."""
        is_alias, before = self.check_event(yaml.AliasEvent), self._values
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise yaml.YAMLError(f"it has more than the limit of {MAX_VALUES:,} values")
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """YAML lets a repeated key replace the first one silently."""
        for key, count in Counter(str(key.value) for key, _ in node.value).items():
            if count > 1:
                raise yaml.YAMLError(f"the key {key!r} appears twice")
        return super().construct_mapping(node, deep)
