description: Whether a word has one sense in two sentences
credit: "Pilehvar and Camacho-Collados 2019"
data: hf:aps/super_glue:wic
test_split: validation
fields: [word, sentence1, sentence2]
labels: ["false", "true"]
label_aliases: {F: "false", T: "true"}
metrics: [accuracy]
label_words: {"false": "No", "true": "Yes"}
pvps:
  - name: pet-0
    template: "\"{sentence1}\" / \"{sentence2}\" Similar sense of \"{word|keep}\"? {mask}."
  - name: pet-1
    template: "{sentence1} {sentence2} Does {word|keep} have the same meaning in both sentences? {mask}"
  - name: pet-2
    template: "{word|keep}. Sense (1) (a) \"{sentence1}\" ( {mask} ) \"{sentence2}\""
    label_words: {"false": "2", "true": b}
