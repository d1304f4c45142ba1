import json
from pathlib import Path

from click.testing import CliRunner

from experiments.benchmark import __main__ as benchmark
from experiments.benchmark.timing import OURS, Timing, line


def test_the_benchmark_says_same_answer_only_where_it_compared_equal_answers():
    timings = dict.fromkeys([OURS, "theirs"], Timing(1.0, 1.0, None))
    cells = [
        benchmark.table_row(line(timings, "work", "theirs", 1, difference))["same_answer"]
        for difference in (None, 0.0, 0.5)
    ]
    assert cells == ["not compared", "yes (0.0)", "NO (0.5)"]


def test_the_recorded_results_claim_no_more():
    recorded = Path(benchmark.__file__).with_name("results.jsonl").read_text()
    Path("results.jsonl").write_text(recorded)
    cases = [json.loads(entry)["case"] for entry in recorded.splitlines()]
    result = CliRunner().invoke(benchmark.main, [*cases, "--record", "results.jsonl"])
    assert result.exit_code == 0
    assert result.stdout.count("not compared") == 7
