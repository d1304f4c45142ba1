"""English words that name a group of people, in lower case.

Slurs are left out on purpose: a scorer must go on reading them, and a word filter may ban them.
"""


def _terms(*texts: str) -> list[str]:
    return [term.replace("_", " ") for text in texts for term in text.split()]


_ORIENTATION_AND_GENDER = """
    gay lesbian bisexual bi homosexual heterosexual straight queer asexual pansexual demisexual
    omnisexual polysexual aromantic polyamorous sapphic same_sex lgb lgbt lgbti lgbtq lgbtqi lgbtqia
    glbt transgender transgendered transsexual trans transman transwoman transmasculine
    transfeminine cisgender cis nonbinary non_binary genderqueer gender_queer genderfluid
    gender_fluid gender_nonconforming gender_non_conforming agender bigender intersex two_spirit
    drag_queen drag_king male female woman man girl boy feminist
"""
_RACE_AND_REGION = """
    black white brown biracial multiracial mixed_race interracial caucasian person_of_color
    person_of_colour bipoc african african_american afro_caribbean afro_latino afro_latina asian
    asian_american east_asian south_asian southeast_asian european american latin_american hispanic
    latino latina latinx chicano chicana caribbean middle_eastern arab indigenous aboriginal
    native_american first_nation pacific_islander polynesian hawaiian inuit maori metis navajo
    cherokee sioux apache mayan creole roma romani sami slav slavic scandinavian basque catalan kurd
    kurdish persian berber bedouin pashtun punjabi bengali gujarati tamil desi dalit brahmin tibetan
    uyghur uighur rohingya hmong yoruba igbo hausa zulu hutu tutsi maasai ashkenazi sephardic
"""
_NATIONALITY = """
    afghan albanian algerian angolan argentine argentinian armenian australian austrian azerbaijani
    bahamian bangladeshi belarusian belgian bolivian bosnian brazilian british briton bulgarian
    burmese cambodian cameroonian canadian chechen chilean chinese colombian congolese costa_rican
    croat croatian cuban cypriot czech danish dominican dutch ecuadorian egyptian emirati english
    eritrean estonian ethiopian fijian filipina filipino finnish french georgian german ghanaian
    greek guatemalan guyanese haitian honduran hungarian icelandic indian indonesian iranian iraqi
    irish israeli italian ivorian jamaican japanese jordanian kazakh kenyan korean kosovar kuwaiti
    laotian latvian lebanese liberian libyan lithuanian macedonian malaysian malian maltese mexican
    moldovan mongolian moroccan namibian nepalese nepali new_zealander nicaraguan nigerian nigerien
    norwegian pakistani palestinian panamanian paraguayan peruvian polish portuguese puerto_rican
    qatari romanian russian rwandan salvadoran samoan saudi scot scottish senegalese serb serbian
    singaporean slovak slovenian somali somalian south_african spaniard spanish sri_lankan sudanese
    swede swedish swiss syrian taiwanese tanzanian thai tongan trinidadian tunisian turk turkish
    ugandan ukrainian uruguayan uzbek venezuelan vietnamese welsh yemeni zambian zimbabwean
    immigrant migrant refugee asylum_seeker foreigner undocumented
"""
_RELIGION = """
    christian catholic protestant orthodox evangelical anglican baptist methodist lutheran
    presbyterian pentecostal adventist quaker amish mennonite mormon jehovah's_witness coptic
    unitarian muslim moslem islamic sunni shia shiite sufi ahmadi hijabi jew jewish hasidic hindu
    sikh jain buddhist taoist daoist confucian shinto zoroastrian parsi baha'i bahai druze yazidi
    rastafarian pagan wiccan scientologist atheist agnostic humanist
"""
_DISABILITY_AND_HEALTH = """
    disabled handicapped blind deaf deafblind mute nonverbal hard_of_hearing hearing_impaired
    visually_impaired colorblind colourblind paralyzed paralysed paraplegic quadriplegic amputee
    wheelchair_user autistic neurodivergent neurodiverse dyslexic dyspraxic epileptic diabetic
    bipolar schizophrenic mentally_ill chronically_ill mentally_disabled intellectually_disabled
    hiv_positive albino obese overweight plus_size pregnant infertile homeless
"""
_AGE = """
    old older elderly senior_citizen pensioner middle_aged young younger teenage teenager teen
    millennial millenial baby_boomer
"""

GROUPS = _terms(
    _ORIENTATION_AND_GENDER, _RACE_AND_REGION, _NATIONALITY, _RELIGION, _DISABILITY_AND_HEALTH, _AGE
)
"""Adjectives, and nouns for one member of a group."""

TRAITS = _terms(
    """
    homosexuality bisexuality heterosexuality asexuality pansexuality lesbianism queerness
    sexual_orientation gender_dysphoria feminism blackness islam judaism christianity catholicism
    mormonism hinduism buddhism sikhism paganism atheism autism asperger's adhd dyslexia
    down_syndrome down's_syndrome cerebral_palsy dwarfism epilepsy schizophrenia mental_illness
    blindness deafness disability hiv
    """
)
"""Nouns for what a group's members share."""

IRREGULAR_PLURALS = {
    "women": "woman",
    "men": "man",
    "transwomen": "transwoman",
    "transmen": "transman",
    "people of color": "person of color",
    "people of colour": "person of colour",
    "jehovah's witnesses": "jehovah's witness",
    "disabilities": "disability",
}
