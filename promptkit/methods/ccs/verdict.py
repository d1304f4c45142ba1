"""What `predict` and `evaluate` do for a probe alone. Importing this loads no torch."""

from collections.abc import Sequence
from dataclasses import replace

from promptkit.errors import InputError
from promptkit.feedback import warn
from promptkit.json_types import JsonObject
from promptkit.methods.shared.setup import Setup
from promptkit.training.predictor import Predictor, Saved

NOTHING_FOUND = "This probe found nothing when it was fitted, so its answers may be chance."
REFUSAL = (
    f"{NOTHING_FOUND} Run ccs with a higher --k or another --model. To have them anyway, pass "
    "--force to predict, or call set_params(force=True) on the loaded probe."
)


def permitted(saved: Saved, force: bool) -> Saved:
    """The saved model, ready to answer. A probe that found nothing is refused without `force`."""
    if force and saved.manifest["kind"] != "probe":
        raise InputError("--force would have no effect: it is for a probe from ccs. Drop --force.")
    if saved.manifest.get("found") is not False:
        return saved
    if not force:
        raise InputError(REFUSAL)
    warn(NOTHING_FOUND)
    return replace(saved, manifest={**saved.manifest, "found": None})


def controls(predictor: Predictor, setup: Setup, drawn: Sequence[int], seed: int) -> JsonObject:
    """A result's entries for a probe's controls, on the `drawn` test rows that it has not seen."""
    if not hasattr(predictor, "against_controls"):
        return {}
    rows = setup.corpus.rows("test")
    return predictor.against_controls(
        [rows[n] for n in drawn if not setup.used.covers(rows[n])], seed
    )
