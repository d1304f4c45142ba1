"""Rows and label words as a model's tokens."""

from promptkit.json_types import JsonObject
from promptkit.methods.ccs.options import Probing
from promptkit.methods.ccs.reader import Reader, contrast_set
from promptkit.methods.shared.setup import Setup
from promptkit.models.asking import warn_shortened
from promptkit.models.options import Model, Tap
from promptkit.models.weights import LocalModel, Prompted, states
from promptkit.prompts.example import Example
from promptkit.prompts.parts import as_text
from promptkit.prompts.storage import pvp_to_dict
from promptkit.runs.results import Result


def show(setup: Setup, options: Model, rows: int, probing: Probing) -> Result:
    model, entries = LocalModel(options), []
    tap = Reader(model, probing.tap).on_side(probing.side).tap
    states.check(model, tap)
    for pvp in setup.pvps:
        prompted = Prompted(model, pvp)
        prompted.check(setup.rows)
        views = [
            _cloze_view(prompted, row) | _ccs_view(prompted, row, tap) for row in setup.rows[:rows]
        ]
        shortened = sum(view.get("shortened", False) for view in views)
        warn_shortened(shortened, len(views), model.max_length)
        entries.append({**pvp_to_dict(pvp), "rows": views})
    return Result(0, details={"model": model.name, "pvps": entries})


def _cloze_view(prompted: Prompted, row: Example) -> JsonObject:
    cloze, tokenizer = prompted.cloze(row), prompted.model.tokenizer
    if cloze is None:
        return {"label": row.label, "skipped": True}

    def pieces(ids: tuple[int, ...]) -> list[str]:
        return tokenizer.convert_ids_to_tokens(list(ids))

    slot, word_ids = tokenizer.mask_token or "{mask}", iter(cloze.words)
    return {
        "label": row.label,
        "text": as_text(prompted.pvp.ask(row) or []),
        "tokens": [*pieces(cloze.before), slot, *pieces(cloze.after)],
        "slot": len(cloze.before),
        "word_tokens": {
            label: [pieces(next(word_ids)) for _ in words]
            for label, words in prompted.pvp.label_words.items()
        },
        "shortened": cloze.shortened,
    }


def _ccs_view(prompted: Prompted, row: Example, tap: Tap) -> JsonObject:
    contrast, model = contrast_set(prompted.pvp, row), prompted.model
    if contrast is None:
        return {}
    cloze = states.cloze(model, *contrast, tap)
    statement = states.statement(model, cloze, cloze.words[0], tap)
    tokens = model.tokenizer.convert_ids_to_tokens(list(statement.query.tokens.ids))
    return {"statement": tokens, "read": list(statement.read)}
