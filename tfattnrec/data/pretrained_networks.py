"""Networks from Hugging Face. Only safetensors weights are read, so no code in them is run."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import transformers
from tqdm.auto import tqdm

from tfattnrec.backend import tf
from tfattnrec.errors import InputError
from tfattnrec.folders import PathLike, local_path

log = logging.getLogger(__name__)

MAX_PIECES = 128
"""Of a text, as the encoder's own tokeniser cuts it."""
_BATCH_SIZE = 32


def load_network(source: PathLike, preparer: Any, **options: Any) -> tuple[Any, Any]:
    """What prepares its inputs, and the network: from a folder, or else by name from the hub."""
    name = str(local_path(source)) if local_path(source).is_dir() else str(source)
    try:
        return (
            preparer.from_pretrained(name, trust_remote_code=False, **options),
            transformers.TFAutoModel.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            ),
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the network {name}: {str(error).splitlines()[0]}") from None


def encode_texts(texts: Sequence[str], source: PathLike) -> np.ndarray:
    """[texts, F]: the mean of an encoder's last states, at a length of 1."""
    tokenizer, network = load_network(source, transformers.AutoTokenizer)
    log.info("Encoding %s texts with %s.", f"{len(texts):,}", source)

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 2)
    def encode(pieces: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        states = network(input_ids=pieces, attention_mask=mask).last_hidden_state
        return tf.math.l2_normalize(tf.einsum("btf,bt->bf", states, tf.cast(mask, states.dtype)), 1)

    order, vectors = np.argsort([len(text) for text in texts], kind="stable"), []  # Less padding.
    starts = range(0, len(texts), _BATCH_SIZE)
    for start in tqdm(starts, disable=None if log.isEnabledFor(logging.INFO) else True):
        some = [texts[place] for place in order[start : start + _BATCH_SIZE]]
        batch = tokenizer(some, padding=True, truncation=True, max_length=MAX_PIECES)
        vectors.append(encode(batch["input_ids"], batch["attention_mask"]).numpy())
    return np.concatenate(vectors)[np.argsort(order)]
