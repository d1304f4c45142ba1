description: The kind of answer that a question asks for
credit: "Li and Roth 2002; Hovy et al. 2001"
# The main branch needs a loading script, which `datasets` no longer runs.
data: hf:CogComp/trec@refs/convert/parquet
fields: [text]
label_column: coarse_label
labels: [abbreviation, entity, description, human, location, number]
label_aliases: {ABBR: abbreviation, ENTY: entity, DESC: description, HUM: human, LOC: location, NUM: number}
metrics: [accuracy]
# LM-BFF's files.
headerless:
  columns: [coarse_label, text]
  labels: {"0": description, "1": entity, "2": abbreviation, "3": human, "4": location, "5": number}
label_words: {abbreviation: Expression, entity: Entity, description: Description, human: Human, location: Location, number: Number}
pvps:
  - name: lm-bff
    template: " {mask}: {text}"
  - name: question
    template: "{text}\nDoes this ask for an abbreviation, entity, description, person, location or number? {mask}"
    label_words: {abbreviation: abbreviation, entity: entity, description: description, human: person, location: location, number: number}
