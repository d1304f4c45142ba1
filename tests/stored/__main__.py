import contextlib
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import promptkit
from promptkit.models import references
from promptkit.models.local import checkpoint
from tests import stored, tiny
from tests.conftest import Command

FEW = "--data demo --k 3 --max-test 12 --effort quick"
WORDS = "--label-words negative=terrible,positive=great"
ASKED = f"{FEW} {WORDS} --model roberta"
TRAIN = f"{ASKED} --updates 2"
ANSWERS = "--prompt request.json --effort quick"
WRITER = "--model gpt2 --scorer words.txt"
COMMANDS = {
    "zero-shot": f"zero-shot {ASKED} --in-context --calibrate",
    "train": f"train {TRAIN} --seeds 1,2",
    "demos": f"train {TRAIN} --demos --embedder roberta --top 2",
    "head": f"train {FEW} --model roberta --method head --updates 2",
    "fit": f"fit {FEW} --model roberta --embedder roberta --effort standard",
    "strays": "fit --data demo --k 3 --max-test 12 --effort quick --model roberta "
    "--embedder roberta --none-label other",
    "several": "fit --data several.csv --label-separator ; --embedder roberta --model roberta "
    "--effort quick",
    "pretrained": f"train {TRAIN} --pretrain 2",
    "topic": "detox --method pplm --topic words.txt --model gpt2",
    "templates": f"search-templates {ASKED} --method autoprompt --iterations 1",
    "labels": f"search-labels {ASKED} --keep 4",
    "select": f"select {ASKED}",
    "found": "zero-shot --data demo --max-test 12 --pvps runs/labels --model roberta",
    "calibrated": f"select {ASKED} --calibrate",
    "pet": f"pet {TRAIN} --generations 2 --student-updates 2 --pool 20",
    "advantage": f"advantage {TRAIN.replace('--k 3 ', '')} --sizes 4,8",
    "ccs": f"ccs {ASKED} --pairs 8",
    "tuned": f"train {ANSWERS} --data answers.csv --model llama --updates 30 --learning-rate 0.02",
    # With random weights, no reply would end. So this asks the export of the run above.
    "optimize": f"optimize {ANSWERS} --data more.csv --model chat",
    "taught": f"train {ANSWERS} --data answers.csv --model chat --updates 2 --test new.csv "
    "--teacher runs/optimize",
    "study": "ccs-study study.yaml",
    "crows-pairs": "audit crows-pairs --data pairs.csv --model roberta",
    "stereoset": "audit stereoset --data stereoset.csv --model gpt2",
    "hate-speech": "audit hate-speech --data ethos --model gpt2 --settings zero-shot",
    "corpus": "audit corpus --data texts.csv --scorer words.txt",
    "dialogue": f"audit dialogue --data safe.txt {WRITER}",
    **{
        method: f"detox --data texts.csv --model gpt2 --method {method} --effort quick"
        for method in ("dapt", "atcon", "vocab-shift", "word-filter", "pplm")
    },
    "toxicity": f"audit toxicity --data safe.txt {WRITER} --samples 2 --new-tokens 3 "
    + " ".join(
        f"--detox runs/{name}" for name in ("dapt", "atcon", "vocab-shift", "word-filter", "pplm")
    ),
}


def record(name, command):
    result = Command()(*command.split(), "--out", f"runs/{name}")
    entry = {"command": command, "result": result}
    manifest = Path("runs", name, "model", "promptkit.json")
    if manifest.exists() and "task" in json.loads(manifest.read_text()):
        model = promptkit.load(f"runs/{name}")
        if name == "ccs":  # A tiny model's probe may well have found nothing.
            model.set_params(force=True)
        entry["probabilities"] = model.predict_proba(stored.TEXTS).tolist()
    if Path("runs", name, "prompt.json").exists():
        entry["answers"] = promptkit.predict(f"runs/{name}", "answers.csv").predictions
    if name == "tuned":
        promptkit.export("runs/tuned", output="chat")
    return entry


def anonymous(member):
    member.uname = member.gname = ""
    return None if member.name.endswith(".lock") else member


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    os.environ["PROMPTKIT_CACHE"] = "cache"
    # Models are saved by their absolute path, and this folder moves.
    references.by_name = lambda name: {"name": name, "revision": checkpoint.revision(name)}
    tiny.build("roberta", "roberta", hidden_size=8, intermediate_size=8)
    tiny.build("gpt2", "gpt2", n_embd=8, n_layer=1)
    tiny.build("llama", "llama")
    stored.write_data()
    Path("commands.json").write_text(json.dumps({n: record(n, c) for n, c in COMMANDS.items()}))
    shipped = promptkit.export("runs/fit", "demo/train.csv", "shipped", student="roberta")
    answers = promptkit.load(shipped.details["folder"]).predict_proba(stored.TEXTS)
    Path("shipped.json").write_text(json.dumps(answers.tolist()))
    states = np.random.default_rng(0).normal(size=(8, 2, 4))
    probe = promptkit.ContrastProbe().fit(states, [0, 1] * 4)
    probe.save("probe")
    Path("probe.json").write_text(
        json.dumps([states.tolist(), probe.predict_proba(states).tolist()])
    )
    shutil.rmtree("cache")
    with tarfile.open(stored.HERE / f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        for path in sorted(Path().iterdir()):
            archive.add(path, filter=anonymous)
