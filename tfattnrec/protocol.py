"""What files, exports and clients must agree on: the names of inputs, and limits."""

import math
import re

ABSENT = -1
"""Stands in a request for labels or times that the caller does not know."""

RANK_INPUTS = {
    "candidates": ("string", 2),
    "candidate_count": ("int32", 1),
    "history": ("string", 2),
    "history_length": ("int32", 1),
    "history_labels": ("int32", 2),
    "history_times": ("int64", 2),
    "time": ("int64", 1),
    "user": ("string", 1),
}
"""The type and the number of axes of each input that every export's `rank` has."""

LIST_INPUTS = {"k": ("int32", 1), "exclude_seen": ("int32", 1)}
"""What `top_k` takes in place of candidates."""

ABOVE, ABOVE_COUNT = "items_above", "items_above_count"
PAGE_INPUTS = {ABOVE: ("string", 2), ABOVE_COUNT: ("int32", 1)}
"""The further inputs of a model whose log has slots: what is higher up on the same page."""

NEW, NEW_COUNT = "new_items", "new_items_count"
NEW_ITEM_INPUTS = {NEW: ("string", 2), NEW_COUNT: ("int32", 1)}
"""The further inputs of a model with item features: the ids whose features the request brings."""

MEMBERS, MEMBER_COUNT = "members", "member_count"
GROUP_INPUTS = {MEMBERS: ("string", 2), MEMBER_COUNT: ("int32", 1)}
"""The further inputs of a model of groups: the people to take in place of a stored group's."""

NAMES = "_names"
"""Ends the name of an output of `explain` that names friends, members, days or the like."""

COUNTS = {
    "candidates": "candidate_count",
    "history": "history_length",
    ABOVE: ABOVE_COUNT,
    NEW: NEW_COUNT,
    MEMBERS: MEMBER_COUNT,
}
"""Each list of ids in a request, and the input that says how many of a row's ids are real."""

MAX_SECONDS = 10**11
"""No log reaches the year 5138, so a larger Unix time is in a smaller unit."""

WARMUP_FILE = "assets.extra/tf_serving_warmup_requests"
PROVENANCE_FILE = "assets.extra/pipeline.json"
MANIFEST_SIGNATURE = "manifest"

# These hold for each row, so that requests which a server merges never break them together.
MAX_CANDIDATES = 20_000
MAX_HISTORY = 10_000
MAX_EXPLAINED = 1000
MAX_MEMBERS = 100
MAX_WIDTHS = {
    "candidates": MAX_CANDIDATES,
    "history": 100_000,
    ABOVE: 10_000,
    NEW: 25_000,
    MEMBERS: MAX_MEMBERS,
}
"""Of each list of ids in a request."""
DEFAULT_K, MAX_K = 10, 1000

MAX_LISTS = 1024
"""Rows of one `top_k` call. TensorFlow Serving's `max_batch_size` is below it by default."""
MAX_VALUES = 256
MAX_TEXT_BYTES = 100_000
"""What a text holds beyond them is not read."""
MAX_TEXTS, MAX_LABELS = 1024, 20
"""Rows of one call to a text model, and the labels that it answers each with."""
REVIEW_COUNTS = {"user_reviews": "user_review_count", "item_reviews": "item_review_count"}
"""The lists of texts that a request for a rating may bring, and the inputs with their lengths."""
MAX_MESSAGE_BYTES = 64 * 2**20

_RESERVED = re.compile(
    r"(user|item|candidate|history|time|label|score)s?|(history|lead|feature|sample)_.*"
    r"|candidate_count|item_counts|first_request|group|row|grade|given|clicks_only|part|period|chunk|step|since"
    r"|new_items(_.*)?|kept_negatives|logit_shift|members|member_count|sources"
    r"|items_above(_count)?|page_slot|is_target|earlier_(events|clicks)|k|exclude_seen|[^a-z].*"
)


def absent(dtype: str) -> str | float | int:
    """What stands for a value that a request leaves out, in an input of this type."""
    if dtype == "string":
        return ""
    return math.nan if dtype == "float32" else ABSENT


def input_name(column: str, per_event: bool = False) -> str:
    """A column's name in requests: one that TensorFlow accepts and that we do not use."""
    name = _escaped(column)
    if per_event:
        return f"history_feature_{name}"
    return f"feature_{name}" if _RESERVED.fullmatch(name) else name


def new_item_input(column: str) -> str:
    """The name of the input in which new items bring their values of an item feature."""
    return f"{NEW}_feature_{_escaped(column)}"


def _escaped(column: str) -> str:
    return re.sub(r"[^a-z0-9_]", lambda match: f"_{ord(match[0]):x}_", column.lower())


def is_per_step(name: str) -> bool:
    """Whether a request's input has a value for each event of the history."""
    return name.partition("_")[0] == "history" and name != "history_length"


def broken_rule(error: str) -> str:
    """Of TensorFlow's long message, only what one of our checks on a request says."""
    check = re.search(r"assertion failed: \[(.*?)\]", error)
    return check[1] if check else error
