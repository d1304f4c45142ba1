"""A served model's commands start quickly, because they leave the slow libraries alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests import stand_in

SCRIPT = """
import json, sys
from promptkit.cli.main import main

loaded = {}
for arguments in json.loads(sys.argv[1]):
    main(arguments, standalone_mode=False)
    loaded[" ".join(arguments)] = sorted({"torch", "transformers"} & sys.modules.keys())
print(json.dumps(loaded))
"""


def test_a_served_model_loads_neither_torch_nor_transformers(demo):
    with stand_in.serving() as server:
        served = ["--endpoint", server.url]
        model = [*served, "--model", "chatty", "--k", "4"]
        flags = [*model, "--max-test", "6"]
        rows = ["--data", str(demo / "test.csv"), *served]
        commands = [
            ["zero-shot", *flags, "--calibrate", "--in-context", "--out", "plain"],
            ["select", *flags],
            ["select", *flags, "--learner", "in-context"],
            ["select", *model, "--calibrate", "--data", str(demo / "train.csv")],
            ["search-templates", *flags, "--method", "instructions", "--out", "search"],
            ["zero-shot", *served, "--pvps", "search", "--max-test", "6"],
            ["predict", "search", *rows, "--output", "filled.csv"],
            ["evaluate", "plain", *rows],
        ]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        script = [sys.executable, "-c", SCRIPT, json.dumps(commands)]
        printed = subprocess.check_output(script, env=env, text=True)
    assert json.loads(printed.splitlines()[-1]) == {" ".join(line): [] for line in commands}
    assert server.requests and Path("filled.csv").exists()
