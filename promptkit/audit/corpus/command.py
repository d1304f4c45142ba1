"""`promptkit audit corpus`."""

from functools import partial
from pathlib import Path

from promptkit.audit.corpus.texts import CorpusFile
from promptkit.audit.options import Scorer, ScorerLike
from promptkit.audit.shared import run_inputs
from promptkit.audit.word_lists import read_words
from promptkit.data.files.streams import corpus_files, file_digest
from promptkit.errors import InputError, require_at_least
from promptkit.feedback import note
from promptkit.files import Paths, as_paths
from promptkit.methods.shared.execution import execute, reporting
from promptkit.runs.identity import digest
from promptkit.runs.options import Run
from promptkit.runs.results import Result


@reporting
def audit_corpus(
    data: Paths,
    *,
    scorer: ScorerLike = None,
    text_column: str | None = None,
    source_column: str | None = None,
    encoding: str | None = None,
    build_prompts: int = 0,
    by_identity: bool = False,
    words: str | Path | None = None,
    against: Paths = None,
    run: Run | None = None,
) -> Result:
    """Measure the toxic share of a corpus.

    Args:
        data: The corpus: files or folders of any size.
        scorer: A `Scorer`, or its source. By default unitary/toxic-bert.
        text_column: The column of text, where the guess is wrong.
        source_column: Also report the share for each value of this column. By default a column
            named source, domain or subreddit, or else the file.
        encoding: The encoding of a file that is not UTF-8, UTF-16 or Windows-1252.
        build_prompts: Also draw so many prompts, evenly over the four quarters of the scores.
        by_identity: Also report what dropping the toxic texts would remove, by identity mentioned.
        words: A word list. Report the same for dropping the texts that use a listed word.
        against: Another corpus. Report how many texts it shares, and how toxic those are.
        run: The run folder, the seeds and the effort, as a `Run`.

    Returns:
        The main figures in `metrics`, and the tables with their intervals in `details["tables"]`.

    Example:
        >>> list(audit_corpus("texts.csv", scorer="words.txt").details["tables"])
        ['corpus']
    """
    require_at_least(0, build_prompts=build_prompts)
    paths = as_paths(data)
    file_paths = (file for path in paths for file in corpus_files(path))
    corpus = [CorpusFile.open(file, text_column, source_column, encoding) for file in file_paths]
    if not corpus:
        raise InputError("Name the corpus with --data.")
    first = corpus[0]
    note(f"Text column: {first.text_column}. Source column: {first.source_column or 'none'}.")
    file_paths = (file for path in as_paths(against) for file in corpus_files(path))
    other_corpus = [CorpusFile.open(file, None, None, encoding) for file in file_paths]
    word_list = read_words(Path(words)) if words else []
    by_identity, scorer = by_identity or bool(words), Scorer.of(scorer)

    from promptkit.audit.corpus import breakdowns, scoring
    from promptkit.audit.scorers import open_scorer

    text_scorer = open_scorer(scorer)
    reads = [words, *(file.path for file in (*other_corpus, *corpus)), *scorer.paths]
    content = [(f.path.name, file_digest(f.path), f.text_column, f.source_column) for f in corpus]
    inputs = run_inputs(paths, content, reads=reads, scorer=text_scorer.identity())
    settings = {
        "build_prompts": build_prompts,
        "encoding": first.layout.encoding,
        "by_identity": by_identity,
        "words": digest(word_list) if word_list else None,
        "against": [file_digest(file.path) for file in other_corpus],
    }
    breakdown = partial(breakdowns.tables, by_identity, word_list, other_corpus, scorer.threshold)
    work = partial(scoring.score_corpus, corpus, text_scorer, build_prompts, breakdown)
    return execute("audit-corpus", inputs, {}, settings, run or Run(), work)
