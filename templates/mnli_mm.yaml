description: MNLI, tested on genres that its training rows lack
credit: "Williams, Nangia and Bowman 2018"
data: hf:nyu-mll/glue:mnli
test_split: validation_mismatched
fields: [premise, hypothesis]
field_aliases: {premise: [sentence1], hypothesis: [sentence2]}
labels: [entailment, neutral, contradiction]
metrics: [accuracy]
label_words: {entailment: "Yes", neutral: Maybe, contradiction: "No"}
pvps:
  - name: lm-bff
    template: "{premise|drop_last}? {mask}, {hypothesis|lower_first}"
  - name: question
    template: "{premise}\nDoes it follow that \"{hypothesis|strip_punct}\"? Yes, no or maybe? {mask}"
  - name: pet-0
    template: "\"{premise|strip_punct}\"?{sep} {mask}, \"{hypothesis}\""
    label_words: {entailment: Right, neutral: Maybe, contradiction: Wrong}
  - name: pet-1
    template: "{premise|strip_punct}?{sep} {mask}, {hypothesis}"
    label_words: {entailment: Right, neutral: Maybe, contradiction: Wrong}
  - name: pet-2
    template: "\"{premise|strip_punct}\"?{sep} {mask}, \"{hypothesis}\""
  - name: pet-3
    template: "{premise|strip_punct}?{sep} {mask}, {hypothesis}"
