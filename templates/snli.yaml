description: Inference between two image captions
credit: "Bowman et al. 2015"
data: hf:stanfordnlp/snli
test_split: validation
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
