"""`--help` groups the commands by job and the flags by subject, and leaves none out."""

import re

import pytest

from promptkit.cli.audit import audit
from promptkit.cli.main import main

COMMANDS = {name: command for name, command in main.commands.items() if command is not audit}
COMMANDS |= {f"audit {name}": command for name, command in audit.commands.items()}


@pytest.mark.parametrize(("words", "group"), [([], main), (["audit"], audit)])
def test_every_command_is_listed_under_a_job_with_its_whole_summary(cli, words, group):
    text = " ".join(cli.text(*words, "--help").split())
    assert all(f"{name} {command.help}" in text for name, command in group.commands.items())
    assert "commands:" not in text.lower()


def test_each_flag_is_listed_once_and_a_few_come_first(cli):
    for name, command in COMMANDS.items():
        text = cli.text(*name.split(), "--help")
        flags = [flag.opts[0] for flag in command.params if flag.param_type_name == "option"]
        assert sorted(re.findall(r"^  (?!--help)(--[\w-]+)", text, re.M)) == sorted(flags), name
        title, first = re.findall(r"^(\w.*):\n((?:  .*\n)+)", text, re.M)[0]
        assert title == "Main options" and len(re.findall("^  --", first, re.M)) <= 8, name


def test_a_misspelt_command_gets_one_message(cli):
    message = cli.refuses("trian")
    assert message.count("Did you mean") == 1 and "'train'" in message
