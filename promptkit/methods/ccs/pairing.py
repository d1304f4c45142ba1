"""What `ccs` and `ccs-study` share: checking a task, and dividing its rows."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import compress

from promptkit.data.corpus import Data
from promptkit.data.splits import in_turns, shuffled
from promptkit.errors import InputError
from promptkit.feedback import note, warn
from promptkit.json_types import JsonObject
from promptkit.methods.ccs.options import ProbeEffort, Probing
from promptkit.methods.shared.setup import DataLike, Setup, as_data, at_most, prepare, read_inputs
from promptkit.options import Default
from promptkit.prompts.example import Example, folded
from promptkit.prompts.options import NoLabelWords, Prompts
from promptkit.training.labels_used import LabelsUsed

Splits = dict[str, list[Example]]

_FEWEST_TEST_ROWS = 30


def prepare_contrasts(
    data: DataLike, prompts: Prompts, probing: Probing, effort: ProbeEffort, seed: int
) -> Setup:
    """Read the data and the PVPs, and refuse a task that CCS cannot probe."""
    setup = _prepare(as_data(data), prompts)
    if setup.task.range:
        raise InputError("CCS needs classes to contrast, and this task is a regression.")
    if any(pvp.generated_label for pvp in setup.pvps):
        raise InputError("CCS states every label, and a PVP that generates its answer cannot.")
    chose_start = probing.start != "random" and not isinstance(probing.start, Default)
    if chose_start and probing.contrast == "all" and len(setup.task.labels) > 2:
        warn("--start had no effect: with more than two classes, CCS starts at random.")
    setup = at_most(setup, prompts, effort.ccs_templates)
    if has_labels(setup, seed):
        setup.require_labels(seed)
    elif probing.sign == "labels":
        raise InputError("--sign labels needs labelled rows. Raise --k, or use another rule.")
    elif not isinstance(probing.criterion, Default):
        raise InputError(
            "--criterion would have no effect: there are no labels to choose with. "
            "Drop --criterion, or raise --k."
        )
    return setup


def _prepare(data: Data, prompts: Prompts) -> Setup:
    """`prepare`, except that a `statement` column with labels 0 and 1 needs no --task."""
    try:
        return prepare(data, prompts)
    except NoLabelWords:
        task = read_inputs(data, prompts)[0].task
        if "statement" not in map(folded, task.fields) or task.labels != ("0", "1"):
            raise
        note("Reading these as true-or-false statements (--task statements).")
        return prepare(replace(data, task="statements"), prompts)


def has_labels(setup: Setup, seed: int) -> bool:
    return bool(setup.corpus.draw(seed).labelled)


def settings(probing: Probing) -> JsonObject:
    """The options that a result depends on: all but the cache's folder."""
    return {name: value for name, value in asdict(probing).items() if name != "cache"}


def divide(setup: Setup, probing: Probing, effort: ProbeEffort, seed: int) -> tuple[Splits, int]:
    """The pairs, held-out rows and test rows, with whatever labels they have.

    Also gives how many test rows were left out as copies of the others.
    """
    draw, count = setup.draw(seed), probing.pairs or effort.pairs
    # A file that is labelled throughout leaves no pool, and its texts serve without their labels.
    no_pool = len(draw.hidden) < min(count, len(draw.labelled))
    pool = draw.hidden + (draw.labelled if no_pool else [])
    if probing.contrast == "one-wrong" or probing.balance:
        if any(row.label is None for row in pool):
            raise InputError("--contrast one-wrong and --balance need a label on every row.")
        pool = in_turns(pool) if probing.balance else pool
    pairs = pool[:count]
    if len(pairs) < count:
        warn(f"There are {len(pairs)} rows to make pairs of, not {count}.")
    elif len(pool) > count and not probing.pairs:
        warn(f"At this effort, {count} of {len(pool)} rows are paired. Raise that with --pairs.")
    # The supervised controls learn the pairs' labels.
    setup = setup.having_used([*draw.labelled, *pairs])
    test, seen = _test_rows(setup, [] if no_pool else pool[count:], probing, effort, seed)
    if draw.labelled:
        return {"pairs": pairs, "held-out": draw.labelled, "test": test}, seen
    cut = len(pairs) - len(pairs) // 4
    return {"pairs": pairs[:cut], "held-out": pairs[cut:], "test": test}, seen


def _test_rows(
    setup: Setup, unpaired: Sequence[Example], probing: Probing, effort: ProbeEffort, seed: int
) -> tuple[list[Example], int]:
    """The rows to test on, and how many were left out because the `setup` has used them."""
    corpus = setup.seeded_corpus(seed)
    test = setup.with_labels(corpus.rows("test"))
    unseen = [row for row in unpaired if row.label is not None]
    if "test" not in corpus.tables and len(unseen) >= _FEWEST_TEST_ROWS:
        warn(
            "With no test file, the scores are on labelled rows that were neither drawn nor paired."
        )
        test = unseen
    seen = setup.is_seen(test)
    test = list(compress(test, ~seen))
    cap = corpus.options.max_test or effort.ccs_test_rows
    if corpus.options.max_test is None and cap and len(test) > cap:
        warn(f"The scores are on {cap} of the {len(test)} test rows. Raise that with --max-test.")
    if probing.balance:
        return in_turns(shuffled(test, seed, "test"))[:cap], int(seen.sum())
    return [test[place] for place in corpus.test_sample(test, cap, seed)], int(seen.sum())


def labels_used(setup: Setup, splits: Splits, probing: Probing, with_labels: bool) -> LabelsUsed:
    """Every label that shapes a probe or its score, with a warning for the paper's shortcuts."""
    splits_read = {"held-out"} if with_labels else set()
    if probing.sign == "best-of-two":
        warn("The sign was taken from the test labels (best-of-two), which flatters every probe.")
        splits_read |= {"test"}
    if probing.contrast == "one-wrong":
        warn(
            "Each row's right answer was set against one wrong one. That uses every row's label, "
            "test rows included, and chance is 0.5."
        )
        splits_read |= set(splits)
    if probing.balance:
        warn("The pairs and test rows were balanced by their labels.")
        splits_read |= set(splits)
    rows = {id(row): row for split in splits_read for row in splits[split]}
    # Test labels that only shape the test are counted, but the probe has not learnt them.
    learnt = splits_read if probing.sign == "best-of-two" else splits_read - {"test"}
    used = setup.having_used([row for split in learnt for row in splits[split]]).used
    return replace(used, count=setup.labels_used(list(rows.values())))
