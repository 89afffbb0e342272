"""A model as a dataset stores it: its recipe, and the frequencies that it counted."""

import io
import zipfile
import zlib

import numpy as np

from samegrain.errors import InvalidInput
from samegrain.matching.compare.fields import frozen
from samegrain.matching.compare.frequencies import Frequencies
from samegrain.matching.compare.strings import GRAM_SLOTS
from samegrain.matching.model import recipe
from samegrain.matching.model.model import Model


def model_to_bytes(model: Model) -> bytes:
    stored = io.BytesIO()
    text = np.frombuffer(recipe.dumps(model).encode(), np.uint8)
    np.savez_compressed(stored, allow_pickle=False, recipe=text, **model.frequencies._asdict())
    return stored.getvalue()


def model_from_bytes(stored: bytes) -> Model:
    """It must be of this MODEL_FORMAT."""
    try:
        with np.load(io.BytesIO(stored)) as arrays:
            design, search, learned = recipe.loads(arrays["recipe"].tobytes().decode())
            counted = frozen(Frequencies(*(arrays[name] for name in Frequencies._fields)))
    except (ValueError, KeyError, OSError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(f"The stored model is damaged: {error}.", "INVALID_MODEL") from error
    # Kernels do not check bounds.
    fields, tables = len(design.fields), (counted.values, counted.words, counted.grams)
    lengths = fields, counted.values.size, counted.words.size, GRAM_SLOTS, fields, fields, 2
    whole = [array.shape for array in counted] == [(length,) for length in lengths]
    if not (search and learned and whole and all(table.size.bit_count() == 1 for table in tables)):
        raise InvalidInput("The stored model is damaged: its parts do not fit together.", "INVALID_MODEL")
    return Model(**vars(design), search=search, frequencies=counted, learned=learned)
