"""Made-up tickets, in which each class has words of its own."""

import random

WORDS = {
    "billing": "billing invoice charge refund payment receipt",
    "shipping": "shipping parcel courier delivery tracking warehouse",
    "login": "login password account locked reset username",
    "none": "weather football recipe poem galaxy violin tulip chess harbour comet saddle quartz",
}
CLASSES = ("billing", "shipping", "login")


def tickets(count, *names, label=None, seed=0):
    """So many rows of each name's words. A `label` of "" leaves them blank."""
    generator = random.Random(seed)
    return [
        {
            "text": " ".join(generator.sample(WORDS[name].split(), 4)),
            "label": name if label is None else label,
        }
        for _ in range(count)
        for name in names or CLASSES
    ]
