"""The `promptkit` command."""

import click

import promptkit
from promptkit.cli import audit, classify, optimize, pet, probe, search, show


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(promptkit.__version__, prog_name="promptkit")
def main() -> None:
    """Few-shot prompting and prompt search.

    With neither --task nor --data, a command runs on the bundled demo task.
    """


for module in (show, optimize, classify, search, pet, probe, audit):
    for command in module.COMMANDS:
        main.add_command(command)
