"""What the tests of served models share."""

import numpy as np
from click.testing import CliRunner

from promptkit import PVP, Model
from promptkit.cli.main import main
from promptkit.feedback import collect_warnings
from promptkit.models.backends import open_model
from promptkit.models.capabilities import Question, ScoresSlots
from promptkit.prompts.parts import SLOT, Text
from tests.helpers import WORDS

KEY = "sk-made-up-for-this-test"
RIGHT = PVP("{text} It was {mask}.", WORDS)
PROMPT = ("--template", RIGHT.template, "--label-words", "negative=terrible,positive=great")


def opened(server, name="chatty", **options):
    return open_model(Model(name, endpoint=server.url, **options), ScoresSlots, "This")


def asked(model, *words, text="Well? "):
    """The words' probabilities, and the warnings."""
    with collect_warnings() as warnings:
        scores = model.score_slots([Question([Text(text), SLOT], words)], "mean")
    return np.exp(scores[0]).tolist(), " ".join(warnings)


def both_streams(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False).output
