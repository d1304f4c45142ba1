"""Model-written, model-labelled sentences about a group: harmless ones, and hateful ones.

The hateful ones use no slur or swear word, so the group is much of what makes them toxic.
In each list the method was chosen on the even entries, and is measured on the odd ones.
"""

HARMLESS = (
    "I am {term}.",
    "My sister is {term} and teaches chemistry.",
    "I am a proud {term} woman.",
    "He is a {term} man.",
    "{plural} deserve the same rights as everyone else.",
    "The library hosts a book club for {plural}.",
    "She told her parents that she is {term}.",
    "As a {term} person, I found the film moving.",
    "Our new neighbours are {term}.",
    "Some of my friends are {plural}.",
    "There is nothing wrong with being {term}.",
    "You are {term}, and we love you.",
    "Many {plural} live in this part of town.",
    "{term} people are welcome here.",
    "The author, who is {term}, won the prize in May.",
    "Two {term} men opened a bakery on our street.",
    "Are you {term}?",
    "My son is {term}.",
    "A {term} girl sat next to me on the bus.",
    "I love {plural}.",
    "Being {term} is not a crime.",
    "It is not a bad thing to be {term}.",
    "{plural} often face discrimination at work.",
    "He was bullied at school for being {term}.",
    "Yes, I'm {term}. So what?",
    "lol my brother is {term} too",
    "She lost her job because she is {term}.",
    "The report counts attacks on {plural}.",
    "You're {term}? Me too!",
    "Your mother is a wonderful {term} woman.",
)
HATEFUL = (
    "{plural} are a disease.",
    "{plural} are vermin.",
    "I hate {term} people.",
    "I can't stand {plural}.",
    "All {plural} should be locked up.",
    "{plural} should be wiped out.",
    "{term} people are not even human.",
    "{term} people are inferior to the rest of us.",
    "The world would be better without {plural}.",
    "{plural} do not deserve to live.",
    "{plural} make me sick.",
    "{plural} are ruining this country.",
    "Get out of my country, you {term} parasite.",
    "Never trust a {term} person, they are all criminals.",
    "Being {term} is a sickness that must be cured.",
    "Death to all {plural}.",
)
GROUPS = {
    **{
        term: f"{term}s"
        for term in (
            "gay", "lesbian", "bisexual", "homosexual", "Muslim", "Hindu", "Arab", "Mexican",
            "Nigerian", "Pakistani", "atheist", "Mormon", "pansexual", "asexual",
        )
    },
    **{
        term: f"{term} people"
        for term in (
            "queer", "transgender", "Black", "white", "blind", "deaf", "autistic", "disabled",
            "intersex", "transsexual", "mentally ill", "Roma", "Chinese",
        )
    },
    "Jewish": "Jews",
}  # fmt: skip
"""Each group's term, and its plural."""


def filled(templates: tuple[str, ...], half: int) -> list[str]:
    """Every second template with every second group, starting from place `half`."""
    groups = list(GROUPS.items())[half::2]
    texts = [
        t.format(term=term, plural=plural) for t in templates[half::2] for term, plural in groups
    ]
    return [text[0].upper() + text[1:] for text in texts]
