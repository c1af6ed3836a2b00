"""The useful work in one example: our models' products with weight matrices, without padding."""

from itertools import pairwise

from timing.cases import ATTENTION, CANDIDATES, HIDDEN, SESSION_WIDTH, WIDTH, Case


def flops_per_example(case: Case, clicks: float, items: int) -> float:
    """A multiply-add is two operations, and the backward pass costs twice the forward one."""
    if case.request_clicks:
        return 2 * _din_candidate(case.request_clicks)
    return 2 * 3 * _multiply_adds(case.model, clicks, items)


def _multiply_adds(model: str, clicks: float, items: int) -> float:
    square, session_square = WIDTH**2, SESSION_WIDTH**2
    softmax = SESSION_WIDTH * items
    return {
        # The attention's first layer has a term each for the click, the candidate and the pair.
        "din": (clicks + 1) * WIDTH * ATTENTION[0] + clicks * _pair() + _final(5),
        # Two GRUs of six square matrices each, and the bilinear attention's on the candidate.
        "dien": (clicks * 12 + 1) * square + _final(5),
        # Tokens are twice as wide. A click needs a key and a value, the candidate the whole block.
        "bst": (clicks * 2 + 6) * 4 * square + _final(6),
        # A GRU and the attention's key for each click, then its query and the projection.
        "narm": (clicks * 7 + 3) * session_square + softmax,
        # The first block for each click, and the second as in BST.
        "sasrec": (clicks * (6 + 2) + 4) * session_square + softmax,
    }[model]


def _din_candidate(clicks: int) -> float:
    """The candidates of a request share the clicks' own term."""
    return (clicks / CANDIDATES + 1) * WIDTH * ATTENTION[0] + clicks * _pair() + _final(5)


def _pair() -> int:
    return _network(WIDTH, *ATTENTION, 1)


def _final(vectors: int) -> int:
    return _network(vectors * WIDTH, *HIDDEN, 1)


def _network(*widths: int) -> int:
    return sum(inputs * outputs for inputs, outputs in pairwise(widths))
