"""Learning from a chat model's answers for the blank rows."""

from collections.abc import Sequence
from typing import Any

from promptkit.feedback import warn
from promptkit.methods.fit import teaching
from promptkit.methods.fit.blend import HeadsLearner
from promptkit.methods.fit.heads import Heads
from promptkit.methods.fit.pool import guessed_labels, heads_on_pool
from promptkit.methods.fit.readings import Readings


def consult(readings: Readings) -> dict[str, Any]:
    """Have the teacher label the pool, and return what a result says of that."""
    recipe, pool = readings.recipe, readings.pool[: readings.effort.taught_rows]
    assert recipe.teacher
    trials, rows = readings.trials.within("teacher"), readings.rows
    pvp, readings.taught = teaching.label(
        readings.task, rows, pool, recipe.teacher, recipe.effort, trials, readings.seed
    )
    if len(readings.taught) < len(pool):
        warn(
            f"The teacher stopped at --max-calls, with {len(readings.taught)} of {len(pool)} blank "
            "rows labelled. A run with a higher cap pays only for the new calls."
        )
    return {"model": recipe.teacher.name, "template": pvp.template, "rows": len(readings.taught)}


class TeacherLearner(HeadsLearner):
    """Heads that learn the teacher's answers and no label, so every labelled row can judge them."""

    name = "teacher"

    def suits(self, readings: Readings) -> bool:
        return len(readings.taught) > 1

    def heads(self, readings: Readings, among: Sequence[int]) -> tuple[Heads, int]:
        guessed = guessed_labels(readings.taught, readings.wanted)
        return heads_on_pool(readings, "teacher", [], guessed)
