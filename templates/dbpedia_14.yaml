description: The kind of thing that an encyclopedia entry describes
credit: "Lehmann et al. 2015; Zhang, Zhao and LeCun 2015"
data: hf:fancyzhx/dbpedia_14
fields: [content]
field_aliases: {content: [text]}
labels: [Company, EducationalInstitution, Artist, Athlete, OfficeHolder, MeanOfTransportation, Building, NaturalPlace, Village, Animal, Plant, Album, Film, WrittenWork]
metrics: [accuracy]
# The original files.
headerless:
  columns: [label, title, content]
  labels: {"1": Company, "2": EducationalInstitution, "3": Artist, "4": Athlete, "5": OfficeHolder, "6": MeanOfTransportation, "7": Building, "8": NaturalPlace, "9": Village, "10": Animal, "11": Plant, "12": Album, "13": Film, "14": WrittenWork}
label_words: {Company: company, EducationalInstitution: school, Artist: artist, Athlete: athlete, OfficeHolder: politician, MeanOfTransportation: vehicle, Building: building, NaturalPlace: place, Village: village, Animal: animal, Plant: plant, Album: album, Film: film, WrittenWork: book}
pvps:
  - name: category
    template: "{content} Category: {mask}."
  - name: question
    template: "{content}\nWhat kind of thing does this describe? {mask}"
  - name: subject
    template: "{content}\nThe subject of this entry is a {mask}"
  - name: filed
    template: "Entry: {content}\nUnder which heading should it be filed? {mask}"
  - name: about
    template: "{content}\nWhat is this text about? {mask}"
  - name: kind
    template: "Name the kind of thing described.\n{content}\nKind: {mask}"
  - name: short
    template: "{content} In short, a {mask}."
  - name: heading
    template: " {mask}: {content}"
