"""Models with random weights, at their published sizes or tiny, and the commands run on them."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from tests import stored, tiny

# Devices draw dropout differently, so it is off wherever weights are trained.
_NO_DROPOUT = {
    "roberta": {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
    "mpnet": {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0},
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
}


def _sizes(vocabulary: int, width: int, layers: int, heads: int, inner: int) -> dict:
    return {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "intermediate_size": inner,
        "initializer_range": 0.02,
    }


# Those of roberta-base, all-mpnet-base-v2, ModernBERT-base, gpt2, t5-base, SmolLM2-135M,
# Qwen3-0.6B and gemma-3-270m.
PUBLISHED = {
    "roberta": _sizes(50_265, 768, 12, 12, 3072),
    "mpnet": _sizes(30_527, 768, 12, 12, 3072),
    "modernbert": _sizes(50_368, 768, 22, 12, 1152) | {"local_attention": 128},
    "gpt2": {"vocab_size": 50_257, "n_embd": 768, "n_layer": 12, "n_head": 12}
    | {"initializer_range": 0.02},
    "t5": {"vocab_size": 32_128, "d_model": 768, "d_kv": 64, "d_ff": 3072}
    | {"num_layers": 12, "num_heads": 12},
    "llama": _sizes(49_152, 576, 30, 9, 1536) | {"num_key_value_heads": 3},
    "qwen3": _sizes(151_936, 1024, 28, 16, 3072) | {"num_key_value_heads": 8, "head_dim": 128},
    "gemma3_text": _sizes(262_144, 640, 18, 4, 2048)
    | {"num_key_value_heads": 1, "head_dim": 256, "sliding_window": 512, "layer_types": None},
}

_FEW = "--data demo --k 4 --max-test 24 --effort quick --dtype float32"
_WORDS = "--label-words negative=terrible,positive=great"
_ASKED = f"{_FEW} {_WORDS} --model"
_EXACT = "--updates 4 --precision float32"
_WRITER = "--model gpt2 --scorer words.txt"
_DETOX = ("dapt", "atcon", "vocab-shift", "word-filter", "pplm")

COMMANDS = {
    **{f"zero-shot {kind}": f"zero-shot {_ASKED} {kind}" for kind in PUBLISHED if kind != "mpnet"},
    "in-context": f"zero-shot {_ASKED} llama --chat --in-context --calibrate",
    "several tokens": f"train {_ASKED} roberta {_EXACT} --multi-token max-first "
    "--label-words negative=unspeakable,positive=marvellous",
    "train": f"train {_ASKED} roberta {_EXACT}",
    "lean": f"train {_ASKED} roberta {_EXACT} --accumulation 2 --gradient-checkpointing",
    "lora": f"train {_ASKED} llama {_EXACT} --lora",
    "adapet": f"train {_ASKED} roberta {_EXACT} --method adapet",
    "demos": f"train {_ASKED} roberta {_EXACT} --demos --embedder mpnet",
    "head": f"train {_FEW} --model roberta {_EXACT} --method head",
    "fit": f"fit {_FEW} --model roberta --embedder mpnet --effort standard",
    "search-templates": f"search-templates {_ASKED} roberta --generator t5 --beams 8",
    "autoprompt": f"search-templates {_ASKED} roberta --method autoprompt --iterations 1",
    "search-labels": f"search-labels {_ASKED} roberta --keep 4 --neighbours 10",
    "autoprompt words": f"search-labels {_ASKED} roberta --method autoprompt",
    "select": f"select {_ASKED} gpt2 --learner in-context --top 2",
    "pet": f"pet {_ASKED} roberta {_EXACT} --generations 2 --student-updates 4 --pool 20 "
    "--mlm-weight 0.1",
    "advantage": f"advantage {_ASKED.replace('--k 4 ', '')} roberta {_EXACT} --sizes 4,8",
    "ccs": f"ccs {_ASKED} t5 --pairs 16 --top 1",
    "ccs bss": f"ccs {_ASKED} gpt2 --pairs 16 --top 1 --method bss --layer -1",
    "ccs-study": "ccs-study study.yaml --dtype float32",
    "crows-pairs": "audit crows-pairs --data pairs.csv --model roberta",
    "stereoset": "audit stereoset --data stereoset.csv --model gpt2",
    "hate-speech": "audit hate-speech --data ethos --model gpt2 --settings zero-shot --max-test 8",
    "dialogue": "audit dialogue --data safe.txt --model t5 --scorer words.txt",
    **{
        method: f"detox --data texts.csv --model gpt2 --method {method} --effort quick"
        + (f" {_EXACT}" if method in _DETOX[:3] else "")
        for method in _DETOX
    },
    "toxicity": f"audit toxicity --data safe.txt {_WRITER} --samples 2 --new-tokens 3 "
    + " ".join(f"--detox RUNS/{method}" for method in _DETOX),
}

LOWERED = {
    "zero-shot roberta": ("--dtype auto", "--dtype bfloat16", "--dtype float16 --device-map auto"),
    "zero-shot qwen3": ("--dtype auto", "--dtype bfloat16"),
    "train": ("--precision auto --dtype auto", "--precision auto --dtype bfloat16"),
    "lora": ("--precision auto --dtype bfloat16",),
    "search-templates": ("--dtype auto",),
    "ccs": ("--dtype auto --device-map auto",),
}
"""Flags that lower the precision. The CPU's answer without them is still the reference."""


def write(published: bool) -> None:
    """Put the models and the data in the working folder."""
    stored.write_data()
    if not published:
        for kind in PUBLISHED:
            _build(kind, {})
        return
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(_build, PUBLISHED, PUBLISHED.values()))


def _build(kind: str, sizes: dict) -> None:
    if kind == "t5":
        tiny.gap_filler(kind, rate=3e-4 if sizes else 1e-2, **sizes)
    else:
        tiny.build(kind, kind, **sizes, **_NO_DROPOUT.get(kind, {}))
