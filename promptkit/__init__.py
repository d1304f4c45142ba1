"""Few-shot prompting and prompt search."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `import promptkit` loads no torch.
_HOMES = {
    "PVP": "prompts.pvp",
    "Task": "prompts.task",
    "PromptClassifier": "training.classifier",
    "load": "loading",
    "InputError": "errors",
    "Result": "runs.results",
    "Data": "data.corpus",
    "Prompts": "prompts.options",
    "Model": "models.options",
    "Run": "runs.options",
    "Training": "training.options",
    "TemplateSearch": "workflows.search_templates",
    "LabelSearch": "workflows.search_labels",
    "Selection": "workflows.select",
    "Pet": "training.pet.options",
    "Curves": "workflows.advantage",
    "Probing": "probing.options",
    "Study": "probing.study.options",
    "ContrastProbe": "probing.estimator",
    "tasks": "workflows.inspection",
    "preview": "workflows.inspection",
    "zero_shot": "workflows.zero_shot",
    "train": "workflows.train",
    "predict": "workflows.use",
    "evaluate": "workflows.use",
    "search_templates": "workflows.search_templates",
    "search_labels": "workflows.search_labels",
    "select": "workflows.select",
    "fit": "workflows.fit",
    "fit_data": "workflows.fit",
    "pet": "workflows.pet",
    "advantage": "workflows.advantage",
    "ccs": "workflows.ccs",
    "ccs_study": "workflows.ccs_study",
    "Sampling": "models.options",
    "Scorer": "audit.options",
    "Detox": "audit.options",
    "audit_crows_pairs": "workflows.audit.bias",
    "audit_stereoset": "workflows.audit.bias",
    "audit_hate_speech": "workflows.audit.hate_speech",
    "audit_toxicity": "workflows.audit.toxicity",
    "audit_corpus": "workflows.audit.corpus",
    "audit_dialogue": "workflows.audit.dialogue",
    "detox": "workflows.detox",
    "logits_processors": "audit.detox.methods",
    "card": "workflows.card",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'promptkit' has no attribute '{name}'")
    return getattr(import_module(f"promptkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
