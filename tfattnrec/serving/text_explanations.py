"""From the tensors that a text model's `explain` answers with to words, sentences and reviews."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfattnrec.protocol import REVIEW_COUNTS
from tfattnrec.serving.explanations import Explanation, first_row
from tfattnrec.serving.influences import named_lists
from tfattnrec.serving.texts import best_labels

_Row = dict[str, Any]
_OF_TEXT = ("words", "sentences", "reviews")


def text_explanation(request: Mapping[str, Any], outputs: Mapping[str, Any]) -> Explanation:
    """The first row of a request to `explain`, and of its answer."""
    answer = {name: np.asarray(each)[0] for name, each in outputs.items()}
    result = {name: request[name][0] for name in ("user", "item") if request.get(name, [""])[0]}
    result |= {name: answer[name].decode() for name in ("title", "label") if answer.get(name)}
    result["score"] = float(answer["score"])
    if "words" not in answer:
        rest = first_row(
            {name: each for name, each in outputs.items() if name not in ("score", "title")}
        )
        return result | named_lists(rest) | dict(sorted(rest.items()))
    if "labels" in answer:
        result["labels"] = best_labels(answer["labels"], answer["scores"])
        result["words"] = _words(answer, ..., answer["effect"])
    else:
        sides = np.split(np.arange(len(answer["words"])), 2)
        for name, places in zip(REVIEW_COUNTS, sides, strict=True):
            result[name] = [_review(answer, n) for n in places[::-1] if answer["words"][n, 0]]
    for name in sorted(answer):
        if (level := name.removesuffix("_attention")) not in (name, *_OF_TEXT):
            result[level] = answer[name].tolist()
    return result


def _words(answer: _Row, place: Any, effects: np.ndarray | None = None) -> list[_Row]:
    weights = answer["words_attention"][place] if "words_attention" in answer else None
    return [
        {"word": word.decode(), "attention": None if weights is None else float(weights[n])}
        | ({} if effects is None else {"effect": float(effects[n])})
        for n, word in enumerate(answer["words"][place])
        if word
    ]


def _review(answer: _Row, place: int) -> _Row:
    """One that the request brought has no item and no rating."""
    review: _Row = {}
    if item := answer["review_items"][place].decode():
        review = {"item": item, "rating": float(answer["review_ratings"][place])}
        if "review_titles" in answer:
            review["title"] = answer["review_titles"][place].decode() or item
    words = _words(answer, place)
    weights = answer.get("reviews_attention", answer.get("words_attention"))
    review["attention"] = None if weights is None else float(weights[place].sum())
    review |= {"effect": float(answer["effect"][place]), "words": words}
    if "sentences_attention" in answer:
        numbers, of_words = answer["sentence_numbers"][place], answer["sentences_attention"][place]
        review["sentences"] = [
            {"text": "".join(words[n]["word"] for n in own), "attention": float(of_words[own[0]])}
            for _, run in itertools.groupby(range(len(words)), numbers.__getitem__)
            for own in [list(run)]
        ]
    return review
