description: How far a speaker is committed to a clause
credit: "de Marneffe, Simons and Tonhauser 2019"
data: hf:aps/super_glue:cb
test_split: validation
fields: [premise, hypothesis]
labels: [entailment, contradiction, neutral]
metrics: [accuracy, macro_f1]
label_words: {entailment: "Yes", contradiction: "No", neutral: Maybe}
pvps:
  - name: pet-0
    template: "\"{hypothesis|strip_punct}\"?{sep} {mask}, \"{premise}\""
  - name: pet-4
    template: "{premise} question: {hypothesis} true, false or neither? answer: {mask}"
    label_words: {entailment: "true", contradiction: "false", neutral: neither}
  - name: question
    template: "{premise}\nDoes it follow that \"{hypothesis|strip_punct}\"? Yes, no or maybe? {mask}"
  - name: pet-1
    template: "{hypothesis|strip_punct}?{sep} {mask}, {premise}"
  - name: pet-2
    template: "\"{hypothesis|strip_punct}\"?{sep} {mask}. \"{premise}\""
  - name: pet-3
    template: "{hypothesis|strip_punct}?{sep} {mask}. {premise}"
