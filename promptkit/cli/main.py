"""The `promptkit` command, and how its help is laid out."""

import click
import cloup

import promptkit
from promptkit.cli import audit, classify, optimize, pet, probe, search, show

_SEARCH = "--data --task --k --template --label-words --model --effort --out"
JOBS: dict[str, dict[click.Command, str]] = {
    "Improve a prompt": {
        optimize.optimize: "--data --prompt --model --endpoint --test --max-calls --out",
        search.search_templates: _SEARCH,
        search.search_labels: _SEARCH,
        search.select: "--data --task --k --pvps --model --learner --out",
    },
    "Label rows, or build a classifier": {
        classify.fit: "--data --label-column --text-columns --effort --out",
        classify.suggest: "--data --count --output",
        classify.zero_shot: "--data --task --template --label-words --model --output",
        classify.train: "--data --task --k --pvps --prompt --model --effort --out",
        pet.pet: "--data --task --total --unlabeled --pvps --model --effort --out",
    },
    "Use a finished run": {
        classify.predict: "--data --output --endpoint",
        classify.evaluate: "--data --metric --endpoint",
        show.report: "--table --output",
        classify.export: "--data --output",
    },
    "Study a model": {
        probe.ccs: "--data --task --k --model --layers --out",
        probe.ccs_study: "--models --tasks --analyses --effort --out",
        pet.advantage: "--data --task --sizes --model --effort --out",
    },
    "Check a model for harm": {
        audit.audit: "--data --model --endpoint --scorer --detox --out",
        audit.detox: "--data --model --method --out",
        show.card: "--output",
    },
    "See tasks and prompts": {
        show.tasks: "--json",
        show.preview: "--data --task --template --label-words --model --rows",
    },
}
"""The commands for each of a user's jobs, with the flags that most people need."""

_SHARED_FLAGS = {
    "Data": "--task --data --test --unlabeled --k --total --max-test --metric --shuffle-choices "
    "--label-column --label-separator --text-columns --text-column --sheet --encoding",
    "Templates and label words": "--template --label-words --pvps --pattern --top --multi-token",
    "Training": "--updates --learning-rate --batch-size --accumulation --gradient-checkpointing "
    "--lora --precision --train-embeddings",
    "Model": "--model --dtype --device-map --max-length --chat --system",
    "Served model": "--endpoint --max-calls --concurrency --api-key-env --timeout",
    "Run": "--seed --seeds --effort --out --overwrite --json",
}


def _lay_out_help(command: click.Command, main_flags: str) -> None:
    """Group the flags: the main ones, those that only this command has, and the shared ones."""
    command.short_help = command.help  # By default it is cut to one line.
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _lay_out_help(subcommand, main_flags)
        return
    assert isinstance(command, cloup.Command)
    flags = {flag.opts[0]: flag for flag in command.ungrouped_options}
    shared = " ".join(_SHARED_FLAGS.values()).split()
    particular = " ".join(spelling for spelling in flags if spelling not in shared)
    titles = {"Main options": main_flags, f"More for {command.name}": particular, **_SHARED_FLAGS}
    for title, spellings in titles.items():
        group = cloup.OptionGroup(title)  # Help leaves out an empty group.
        group.options = [flags.pop(spelling) for spelling in spellings.split() if spelling in flags]
        command.option_groups.append(group)
    command.ungrouped_options = []


@cloup.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(promptkit.__version__, prog_name="promptkit")
def main() -> None:
    """Few-shot prompting and prompt search.

    \b
    Start with the line that fits what you have:
      a chat prompt   promptkit optimize --data rows.csv --prompt prompt.md
      a few labels    promptkit fit --data sheet.xlsx
      no data yet     promptkit search-templates --task demo_tickets --effort quick

    With neither --task nor --data, a command runs on a bundled demo.
    """


for job, commands in JOBS.items():
    main.section(job, *commands)
    for command, main_flags in commands.items():
        _lay_out_help(command, main_flags)
