"""The command that finds a better chat prompt."""

from collections.abc import Iterator
from dataclasses import replace

import click

import promptkit
from promptkit.cli import common_flags, next_steps, printing
from promptkit.cli.common_flags import SERVER, SERVER_METAVARS
from promptkit.cli.declared import flags_from
from promptkit.cli.flags import Flags
from promptkit.cli.running import Output, checking_test_flags, command
from promptkit.json_types import JsonObject
from promptkit.methods.optimize.options import DEFAULT_CHAT_MODEL
from promptkit.report import verdicts
from promptkit.runs.results import Result
from promptkit.texts import as_line

_OPTIONS = "prompt answer_column metric schema"
_DATA = "source test total max_test text_columns sheet encoding"
_model_settings = flags_from(promptkit.Model, f"dtype device_map {SERVER}", **SERVER_METAVARS)


@command(promptkit.optimize, "optimize --data rows.jsonl --prompt prompt.md")
@flags_from(promptkit.Data, _DATA, source=common_flags.SOURCE)
@flags_from(promptkit.optimize, _OPTIONS, prompt="FILE", answer_column="NAME", metric="NAME")
@common_flags.model(DEFAULT_CHAT_MODEL, _model_settings)
@flags_from(promptkit.optimize, "generator", generator=common_flags.NAME_OR_FOLDER)
@click.option(
    "--generator-endpoint", metavar="URL", help="Where --generator is served, if not at --endpoint."
)
@click.option(
    "--generator-api-key-env", metavar="NAME", help="The variable that holds the key for that URL."
)
@common_flags.run
def optimize(flags: Flags) -> Output:
    flags.refuse_without("generator", "generator_endpoint")
    flags.refuse_without("generator_endpoint", "generator_api_key_env")
    generator = (
        flags.build(promptkit.Model, name=flags["generator"]) if flags["generator"] else None
    )
    if generator and (endpoint := flags["generator_endpoint"]):
        key = flags["generator_api_key_env"]  # The model's key is not for another server.
        generator = replace(generator, endpoint=endpoint, api_key_env=key)
    data, model = flags.build(promptkit.Data), flags.build(promptkit.Model)
    with checking_test_flags(flags):
        result = promptkit.optimize(
            data, model=model, generator=generator, run=flags.run(), **flags.arguments(_OPTIONS)
        )
    verdict = verdicts.of_run("optimize", result)
    return result, printing.page(verdict, next_steps.predict(flags, result), _lines(result))


def _lines(result: Result) -> Iterator[str]:
    details, chosen = result.details or {}, result.chosen or {}
    yield f"Metric: {details['metric']}. Changes: {_changes(chosen)}."
    yield from (as_line(line, "terminal") for line in details["diff"].splitlines())
    yield f"To paste: {details['prompt_file']}"
    if _changes(pasted := details["pasted"]) != _changes(chosen):
        request = f"That is one request for every row ({_changes(pasted)})"
        yield f"{request}, and it scores {pasted['score']:.3f}."
        if pasted["gain"]["mean"] < details["gain"]["mean"]:
            yield "For the winner's score, use promptkit predict."
    yield from printing.summary(replace(result, chosen=None))


def tuned_lines(result: Result) -> Iterator[str]:
    """The result of `train --prompt`."""
    details, verdict = result.details or {}, verdicts.of_run("train", result)
    output = f"{result.run}-export"
    step = next_steps.step("make a folder to serve", "export", result.run, "--output", output)
    needs = f"Metric: {details['metric']}. The prompt that it needs: {details['prompt_file']}"
    return printing.page(verdict, step, [needs], printing.summary(result))


def _changes(candidate: JsonObject) -> str:
    forms = {
        "schema": "a JSON Schema",
        "spans": "a JSON Schema that holds values to the row's words",
        "reasoning": 'reasoning before a line that starts with "Answer:"',
    }
    nouns = {
        "demonstrations": "demonstration{s}",
        "nearest": "nearest row{s} as demonstration{s}",
        "edits": "edit{s}",
    }
    changes = [
        f"{count} {noun.format(s='s' * (count > 1))}"
        for key, noun in nouns.items()
        if (count := candidate[key])
    ]
    return ", ".join(filter(None, [*changes, forms.get(candidate["form"])])) or "none"
