"""Scripted chat models and their rows."""

import json
import random
import re
from pathlib import Path

from promptkit.models.reply import Reply

PROMPT = 'Route each ticket.\n\n- Never promise a refund.\n- An example reply is {"team": "desk"}.'
RULES = {
    "invoice": ("billing", "Invoices go to billing."),
    "password": ("security", "Passwords go to security."),
    "parcel": ("shipping", "Parcels go to shipping."),
}


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def tickets(count, start=0):
    topics = [*RULES, "greeting", "weather"]
    return [
        {"text": f"Ticket {n} is about my {topic}", "answer": RULES.get(topic, ["desk"])[0]}
        for n in range(start, start + count)
        for topic in [topics[n % len(topics)]]
    ]


def with_feedback(row, answer):
    rule = next((rule for topic, (_, rule) in RULES.items() if topic in row["text"]), "")
    return answer == row["answer"], rule


def follows_rules(body):
    """It needs each rule in its system prompt. As a proposer, it adds the first one shown."""
    first, last = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "ADD:" in last:
        return "ADD: " + "".join(re.findall(r"Feedback: (.*)", last)[:1])
    known = (team for topic, (team, rule) in RULES.items() if topic in last and rule in first)
    return next(known, "desk")


def no_better_with_any_prompt(body):
    """Right on six rows in ten, and on other rows under each prompt."""
    last = body["messages"][-1]["content"]
    luck = random.Random(json.dumps(body["messages"]))
    if "ADD:" in last:
        return f"ADD: Think of the number {luck.random()}."
    team = next((team for topic, (team, _) in RULES.items() if topic in last), "desk")
    return "Answer: " * ("Answer:" in last) + (team if luck.random() < 0.6 else "nobody")


def backend(script):
    class Scripted:
        kind, tuned, revision = "causal", False, staticmethod(str)

        def __init__(self, options, length):
            self.options, self.name, self.max_length = options, options.name, length

        def chat(self, prompts, with_confidence=False):
            return [Reply(script(prompt.to_dict())) for prompt in prompts]

    return Scripted
