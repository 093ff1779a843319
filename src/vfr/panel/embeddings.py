"""Compute a run's embeddings with a local sentence model. Verifying the Track does not need the model."""

from functools import lru_cache
from importlib import import_module
from typing import Any

from vfr.core.errors import InputError, VfrError
from vfr.evaluators.readers import Stances
from vfr.files.text import StrPath
from vfr.recording.draft import Draft, RunLike, as_run
from vfr.run import Run

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_DECIMAL_PLACES = 8  # the precision of a 32-bit float


def embed(run: RunLike, model: StrPath = DEFAULT_MODEL) -> Run:
    """Compute the `embeddings` of each readers reading that has none.

    Args:
        run: A `Run`, or a mapping with the content of a run file.
        model: The name or directory of a sentence-transformers model.

    Returns:
        A copy of the run with the embeddings.

    Raises:
        InputError: The run is invalid, or the model cannot be loaded.
        VfrError: The `embed` extra is not installed.
    """
    run = as_run(run)
    embedded_readings = {
        name: reading.replace(embeddings=_compute_embeddings(reading, str(model)))
        for name, reading in run.readings.items()
        if isinstance(reading, Stances) and reading.embeddings is None
    }
    return run.model_copy(update={"readings": run.readings | embedded_readings})


def add_embeddings(draft: Draft, model: str) -> Draft:
    """Add embeddings to `draft`. An invalid run is unchanged, so that recording reports its line number."""
    try:
        run = draft.parse_run()
    except InputError:
        return draft
    return draft._replace(run=embed(run, model))


def _compute_embeddings(reading: Stances, model: str) -> dict[str, Any]:
    encoder = _load_encoder(model)
    texts = [
        reading.statement,
        reading.instruction,
        reading.action,
        *(stance.reason for stance in reading.stances),
    ]
    # Skip blank texts, whose identical vectors would have perfect similarity.
    unique_texts = sorted({text for text in texts if text and text.strip()})
    rows = encoder.encode(unique_texts or [""], normalize_embeddings=True, show_progress_bar=False).tolist()
    vectors = {
        text: [round(component, _DECIMAL_PLACES) for component in row]
        for text, row in zip(unique_texts, rows, strict=False)
    }
    statement, instruction, action, *reasons = (vectors.get(text or "") for text in texts)
    max_tokens = encoder.max_seq_length
    return {
        "basis": {
            "model": model,
            "dimensions": len(rows[0]),
            "preprocessing": f"first {max_tokens} tokens" if isinstance(max_tokens, int) else "none",
            "normalization": "l2",
        },
        "statement": statement,
        "instruction": instruction,
        "action": action,
        "reasons": reasons,
    }


@lru_cache(maxsize=1)
def _load_encoder(model: str) -> Any:
    if not model.strip():
        raise InputError("the embedding model is blank: expected a name or a directory")
    try:
        module = import_module("sentence_transformers")
    except ImportError as error:
        raise VfrError(f"embedding needs the optional extra `embed`: install vfr with it ({error})") from None
    try:
        return module.SentenceTransformer(model, trust_remote_code=False)
    except Exception as error:  # the hub, the tokenizer and the weights each raise their own error types
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"cannot be loaded as a sentence model: {reason}", model) from error
