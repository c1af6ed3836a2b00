"""Which thread makes the items of a stream."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

_LASTING = ThreadPoolExecutor(1)


def one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made in a thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def in_one_thread(items: Iterator[T]) -> Iterator[T]:
    """The same items, all made in one lasting thread, whichever thread asks.

    tf.data asks from many, and glibc keeps up to 64 MB of freed memory for each of them.
    """
    while (item := _LASTING.submit(next, items, None).result()) is not None:
        yield item
