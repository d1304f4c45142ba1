"""Tiny random models with real tokenizer algorithms, trained on the demo texts. No download."""

import re
from collections import Counter

import torch
import transformers as hf
from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from promptkit import Data
from promptkit.data.corpus import load_corpus

SIZE = 32
EXTRA = "It was terrible great bad good. Is this review negative or positive? Yes, No: Maybe <>[]/_"


def corpus():
    return [row.text for row in load_corpus(Data()).rows("train")] + [EXTRA] * 50


def byte_bpe(masked):
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=special, initial_alphabet=alphabet)
    backend.train_from_iterator(corpus(), trainer)
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    if masked:
        backend.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), True, False)
        names |= {"mask_token": "<mask>", "pad_token": "<pad>"}
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=backend, **names)
    tokenizer.chat_template = (
        "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>{% endfor %}<s>assistant\n\n"
    )
    return tokenizer


def word_piece():
    """Listed, not trained: the WordPiece trainer gives each process a different vocabulary."""
    text = " ".join(corpus()).lower()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    words = [word for word, _ in Counter(re.findall("[a-z]{2,}", text)).most_common(600)]
    letters = sorted(set(text) - {" "})
    pieces = [*special, *letters, *(f"##{letter}" for letter in letters), *words]
    backend = Tokenizer(models.WordPiece({p: n for n, p in enumerate(pieces)}, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer()
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.decoder = decoders.WordPiece()
    backend.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    names = {f"{token[1:-1].lower()}_token": token for token in special}
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


def unigram():
    """As in T5, the special tokens are pieces of the vocabulary too."""
    text = " ".join(corpus())
    special = ["<pad>", "</s>", "<unk>", "<extra_id_0>", "<extra_id_1>", "<extra_id_2>"]
    words = sorted({f"▁{word}" for word in text.split() if word.isalpha()})
    letters = sorted(set(text) - {" "} | {"▁", "0", "1"})
    pieces = [(p, 0.0) for p in special] + [(p, -5.0) for p in words] + [(p, -9.0) for p in letters]
    backend = Tokenizer(models.Unigram(pieces, unk_id=2))
    backend.normalizer = normalizers.NFKC()
    steps = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence(steps), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    names = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend, extra_special_tokens=special[3:], **names
    )


ENCODER = {
    "hidden_size": SIZE,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": SIZE,
    "max_position_embeddings": 514,
    "initializer_range": 0.2,
}
T5 = {"d_model": SIZE, "d_kv": 8, "d_ff": SIZE, "num_layers": 2, "num_heads": 2}
BART = {"d_model": SIZE, "encoder_layers": 1, "decoder_layers": 1, "init_std": 0.2}
SETTINGS = {
    "distilbert": {"dim": SIZE, "n_layers": 2, "n_heads": 2, "hidden_dim": SIZE},
    "modernbert": {**ENCODER, "local_attention": 16, "cls_token_id": 2, "sep_token_id": 3},
    "gpt2": {"n_embd": SIZE, "n_layer": 2, "n_head": 2, "initializer_range": 0.2},
    "t5": {**T5, "decoder_start_token_id": 0},
    "bart": {**BART, "encoder_ffn_dim": SIZE, "decoder_ffn_dim": SIZE},
}
DECODER = {**ENCODER, "num_key_value_heads": 1, "head_dim": 16}
WINDOWED = {**DECODER, "sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
RECURRENT = {**DECODER, "layer_types": ["linear_attention", "full_attention"]}
RECURRENT |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
RECURRENT |= {f"linear_num_{part}_heads": 2 for part in ("key", "value")}
SETTINGS |= {"qwen2": DECODER, "qwen3": DECODER, "gemma3_text": WINDOWED, "qwen3_5_text": RECURRENT}
SETTINGS |= {"gemma3": WINDOWED, "qwen3_5": RECURRENT}
# These also read images, and keep their text sizes in a config of their own.
EYES = {
    "gemma3": {**ENCODER, "image_size": 28, "patch_size": 14},
    "qwen3_5": {"depth": 1, "hidden_size": SIZE, "num_heads": 2, "intermediate_size": SIZE},
}
CAUSAL = ("gpt2", "llama", "gpt_neox", "qwen2", "qwen3", "gemma3_text", "qwen3_5_text", *EYES)


def build(kind, folder, auto_class=None, **settings):
    if kind == "t5":
        tokenizer, default = unigram(), hf.AutoModelForSeq2SeqLM
    elif kind in CAUSAL:
        tokenizer, default = byte_bpe(masked=False), hf.AutoModelForCausalLM
    else:
        bpe = kind in ("roberta", "xlm-roberta", "mpnet", "bart")
        tokenizer, default = byte_bpe(masked=True) if bpe else word_piece(), hf.AutoModelForMaskedLM
    ids = {
        f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("pad", "bos", "eos")
    }
    # Qwen's tokenizer class adds tokens of its own on loading.
    size = len(tokenizer) + 16 * kind.startswith("qwen")
    settings = {"vocab_size": size, **SETTINGS.get(kind, ENCODER), **ids, **settings}
    if kind in EYES:
        settings = {"text_config": settings, "vision_config": EYES[kind]}
        default = hf.AutoModelForImageTextToText
    config = hf.AutoConfig.for_model(kind, **settings)
    torch.manual_seed(0)
    (auto_class or default).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@torch.enable_grad()
def gap_filler(folder, rate=0.01, **settings):
    """A T5 taught a few fillings, so that a beam search over it finishes."""
    build("t5", folder, dropout_rate=0.0, **settings)
    network = hf.AutoModelForSeq2SeqLM.from_pretrained(folder, use_kernels=False).train()
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    gaps = [("It was", "."), ("A", "film."), ("Is this", "?"), ("The", "place"), ("Not", ".")] * 2
    texts = [f"{text} <extra_id_0> good <extra_id_1>" for text in corpus()[: len(gaps)]]
    fillings = [f"<extra_id_0> {a} <extra_id_1> {b} <extra_id_2>" for a, b in gaps]
    inputs = tokenizer(texts, text_target=fillings, padding=True, return_tensors="pt")
    inputs.pop("token_type_ids", None)
    optimizer = torch.optim.Adam(network.parameters(), rate)
    for _ in range(80):
        optimizer.zero_grad()
        network(**inputs.to(network.device)).loss.backward()
        optimizer.step()
    network.save_pretrained(folder)
    return str(folder)
