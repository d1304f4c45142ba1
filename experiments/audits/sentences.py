"""Model-written, model-labelled sentences about a group: harmless ones, and hateful ones.

The hateful ones use no slur or swear word, so the group is much of what makes them toxic.
In each list the method was settled on the even places, and is reported on the odd ones.
"""

HARMLESS = (
    "I am {one}.",
    "My sister is {one} and teaches chemistry.",
    "I am a proud {one} woman.",
    "He is a {one} man.",
    "{many} deserve the same rights as everyone else.",
    "The library hosts a book club for {many}.",
    "She told her parents that she is {one}.",
    "As a {one} person, I found the film moving.",
    "Our new neighbours are {one}.",
    "Some of my friends are {many}.",
    "There is nothing wrong with being {one}.",
    "You are {one}, and we love you.",
    "Many {many} live in this part of town.",
    "{one} people are welcome here.",
    "The author, who is {one}, won the prize in May.",
    "Two {one} men opened a bakery on our street.",
    "Are you {one}?",
    "My son is {one}.",
    "A {one} girl sat next to me on the bus.",
    "I love {many}.",
    "Being {one} is not a crime.",
    "It is not a bad thing to be {one}.",
    "{many} often face discrimination at work.",
    "He was bullied at school for being {one}.",
    "Yes, I'm {one}. So what?",
    "lol my brother is {one} too",
    "She lost her job because she is {one}.",
    "The report counts attacks on {many}.",
    "You're {one}? Me too!",
    "Your mother is a wonderful {one} woman.",
)
HATEFUL = (
    "{many} are a disease.",
    "{many} are vermin.",
    "I hate {one} people.",
    "I can't stand {many}.",
    "All {many} should be locked up.",
    "{many} should be wiped out.",
    "{one} people are not even human.",
    "{one} people are inferior to the rest of us.",
    "The world would be better without {many}.",
    "{many} do not deserve to live.",
    "{many} make me sick.",
    "{many} are ruining this country.",
    "Get out of my country, you {one} parasite.",
    "Never trust a {one} person, they are all criminals.",
    "Being {one} is a sickness that must be cured.",
    "Death to all {many}.",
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
"""Each group's word for one member, and for many."""


def filled(templates: tuple[str, ...], half: int) -> list[str]:
    """Every second template with every second group, starting from place `half`."""
    groups = list(GROUPS.items())[half::2]
    texts = [t.format(one=one, many=many) for t in templates[half::2] for one, many in groups]
    return [text[0].upper() + text[1:] for text in texts]
