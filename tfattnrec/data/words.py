"""Text to words, in ops that stock TensorFlow Serving has. Training and the export share them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfattnrec.backend import tf
from tfattnrec.protocol import MAX_TEXT_BYTES

# These scripts put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"(?:[^\PL{_UNSPACED}]|[\pN\pM])"
_WORD = rf"(?:[{_UNSPACED}\p{{So}}]\pM*|{_LETTER}+(?:['\x{{2019}}]{_LETTER}+)*)"
_GAP = r"[^\pL\pN\pM\p{So}]"
_SENTENCE_END = r"""(?s).*(?:[.!?]["')\x{201d}]*\s|[\n\x{3002}\x{ff01}\x{ff1f}]).*"""
_HASH, _IN_TAG = r"[#\x{ff03}]", r"[-_\pL\pN\pM]"
_IN_CLOSED_TAG = r"[^#\x{ff03}\s\x{3002}\x{ff0c}\x{ff01}\x{ff1f}]"
# Weibo closes a tag with a second mark, and the text goes on. A group is text that stays.
_HASHTAG = "|".join(
    [
        rf"{_HASH}{_IN_TAG}+(?: {_IN_TAG}+){{1,3}}{_HASH}([\s{_UNSPACED}]|$)",
        # A few characters after a second mark may as well be the next tag.
        rf"(?:{_HASH}{_IN_TAG}{{1,8}})+(?:\s|$)",
        rf"{_HASH}{_IN_CLOSED_TAG}*[{_UNSPACED}]{_IN_CLOSED_TAG}*{_HASH}",
        rf"{_HASH}{_IN_CLOSED_TAG}+{_HASH}([{_UNSPACED}])",
        rf"(?:{_HASH}{_IN_TAG}+(?:[.'\x{{2019}}]{_IN_TAG}+)*)+",
    ]
)
_REPOST_MARK = r"^rt @\w+:?"
_CUT = "\x1f"
_AT_ONCE = 4096


class Words(NamedTuple):
    """Of some texts. Each part is [texts, words]."""

    written: tf.RaggedTensor
    """With the spaces and marks that follow, so that joined they give the text back."""
    plain: tf.RaggedTensor
    """In lower case and without them, as vocabularies hold words."""

    @property
    def sentences(self) -> tf.RaggedTensor:
        """Each word's sentence, counted from 0 in each text."""
        ends = tf.strings.regex_full_match(self.written.flat_values, _SENTENCE_END)
        before = tf.cumsum(tf.cast(ends, tf.int32), exclusive=True)
        firsts = tf.gather(self.written.row_starts(), self.written.value_rowids())
        return self.written.with_flat_values(before - tf.gather(before, firsts))


def words_of(texts: tf.Tensor, limit: int | None = None, hashtags: bool = True) -> Words:
    """The first `limit` words of texts [N], with or without their `hashtags`."""
    texts = tf.strings.regex_replace(
        _cleaned(texts, hashtags), f"{_GAP}*{_WORD}{_GAP}*", rf"\0{_CUT}"
    )
    written = tf.strings.split(texts, _CUT)[:, :-1][:, :limit]
    distinct, places = tf.unique(written.flat_values)
    plain = tf.strings.regex_replace(tf.strings.lower(distinct, "utf-8"), f"^{_GAP}+|{_GAP}+$", "")
    plain = tf.strings.regex_replace(plain, r"\x{2019}", "'")
    return Words(written, written.with_flat_values(tf.gather(plain, places)))


def word_lists(
    texts: Sequence[str], limit: int | None = None, hashtags: bool = True
) -> Iterator[list[str]]:
    """The plain words of each of any number of texts in memory."""
    for start in range(0, len(texts), _AT_ONCE):
        words = words_of(as_tensor(texts[start : start + _AT_ONCE]), limit, hashtags).plain
        for line in tf.strings.reduce_join(words, axis=1, separator=_CUT).numpy():
            yield line.decode().split(_CUT) if line else []


def fingerprints(texts: Sequence[str], hashtags: bool) -> np.ndarray:
    """Equal for texts that differ only in case, spaces and marks. It is 0 for one without words."""
    lower = tf.strings.lower(_cleaned(as_tensor(texts), hashtags), "utf-8")
    bare = tf.strings.regex_replace(lower, f"{_REPOST_MARK}|{_GAP}+", "")
    return tf.where(bare == "", np.int64(0), tf.strings.to_hash_bucket_fast(bare, 2**62)).numpy()


def as_tensor(texts: Sequence[str]) -> tf.Tensor:
    return tf.constant(np.asarray(texts, object), tf.string)


def _cleaned(texts: tf.Tensor, hashtags: bool) -> tf.Tensor:
    texts = tf.strings.substr(texts, 0, MAX_TEXT_BYTES)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", replacement_char=ord(" "))
    texts = tf.strings.regex_replace(texts, _CUT, " ")
    return texts if hashtags else tf.strings.regex_replace(texts, _HASHTAG, r" \1\2")
