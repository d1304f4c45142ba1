"""Exporting a tuned chat model: its merged weights, tokenizer, chat template and prompt."""

from pathlib import Path
from statistics import fmean

from promptkit import files, process_group
from promptkit.data.answer_tasks import AnswerRow
from promptkit.data.corpus import Data
from promptkit.data.splits import sample
from promptkit.errors import InputError
from promptkit.methods.export.folder import DIGESTS, README, digests, require_unedited
from promptkit.methods.optimize.predicting import read_for_task
from promptkit.methods.optimize.winner import open_winner
from promptkit.models import references
from promptkit.models.capabilities import is_local
from promptkit.models.options import Model
from promptkit.models.weights import serving_files
from promptkit.prompts.chat import PROMPT_FILE
from promptkit.runs import model_folder
from promptkit.runs.results import Result
from promptkit.training.predictor import Saved, find_any_model

_CHECKED_ROWS = 50
_PAGE = """# A tuned chat model

These are whole weights, with their tokenizer and chat template. They were tuned on the prompt in
`prompt.json`, and need that prompt. Serve them from this folder with either of these:

```sh
vllm serve . --served-model-name tuned --port 8080
python LLAMA.CPP/convert_hf_to_gguf.py . --outfile tuned.gguf && llama-server -m tuned.gguf
```

`prompt.json` is the body of a chat-completions request. Fill in each `{{column}}`, and send it:

```python
import json
import openai

row = ROW
request = json.load(open("prompt.json", encoding="utf-8"))
for message in request["messages"]:
    for column, cell in row.items():
        message["content"] = message["content"].replace("{{" + column + "}}", cell)
client = openai.OpenAI(base_url="http://localhost:8080/v1", api_key="none")
print(client.chat.completions.create(model="tuned", **request).choices[0].message.content)
```

A server that rounds the weights to fewer bits may change some answers.
"""


def write(saved: Saved, data: Data, folder: Path, seed: int) -> Result:
    """If `data` names rows, the export is opened again and compared with the run on a few."""
    winner, rows = open_winner(saved, Model()), list[AnswerRow]()
    if data.source:
        _, table, rows = read_for_task(winner.task, data)
        if not (rows := sample([row for row in rows if row.text], _CHECKED_ROWS, seed, "export")):
            raise InputError(f"{table.source} has no text to check the export on. Drop --data.")
    model = winner.model
    assert is_local(model)

    def save() -> None:
        with model_folder.replacing(folder) as scratch:
            reference = references.save_model(model, scratch, copy=True)
            serving_files.prepare_for_servers(model, scratch)
            files.write_json(scratch / PROMPT_FILE, winner.prompt.to_dict())
            blank_row = dict.fromkeys(winner.task.input_columns, "...")
            files.write_text(scratch / README, _PAGE.replace("ROW", repr(blank_row)))
            entries = {**saved.manifest, "model": reference, DIGESTS: digests(scratch)}
            model_folder.write_manifest(scratch, entries)
            require_unedited(folder)

    process_group.current().lead(save)
    details, agreement = {"folder": str(folder), "checked_rows": len(rows)}, None
    if inputs := [row.inputs for row in rows]:
        exported = open_winner(find_any_model(folder), Model())
        pairs = zip(winner.outcomes(inputs), exported.outcomes(inputs), strict=True)
        agreement = fmean(first.reply.text == second.reply.text for first, second in pairs)
    return Result(saved.used.count, agreement=agreement, details=details)
