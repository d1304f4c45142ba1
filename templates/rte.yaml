description: Whether a passage entails a sentence
credit: "Dagan et al. 2006; Bar-Haim et al. 2006; Giampiccolo et al. 2007; Bentivogli et al. 2009"
data: hf:aps/super_glue:rte
test_split: validation
fields: [premise, hypothesis]
field_aliases: {premise: [sentence1], hypothesis: [sentence2]}
labels: [entailment, not_entailment]
metrics: [accuracy]
label_words: {entailment: "Yes", not_entailment: "No"}
pvps:
  - name: lm-bff
    template: "{premise|drop_last}? {mask}, {hypothesis|lower_first}"
  - name: question
    template: "{premise}\nDoes it follow that \"{hypothesis|strip_punct}\"? Yes or no? {mask}"
  - name: pet-4
    template: "{premise} question: {hypothesis} True or False? answer: {mask}"
    label_words: {entailment: "true", not_entailment: "false"}
  - name: pet-0
    template: "\"{hypothesis|strip_punct}\"?{sep} {mask}, \"{premise}\""
  - name: pet-1
    template: "{hypothesis|strip_punct}?{sep} {mask}, {premise}"
  - name: pet-2
    template: "\"{hypothesis|strip_punct}\"?{sep} {mask}. \"{premise}\""
  - name: pet-3
    template: "{hypothesis|strip_punct}?{sep} {mask}. {premise}"
  - name: given
    template: "Given that {premise}\nis it true or false that {hypothesis|strip_punct}? {mask}"
    label_words: {entailment: "true", not_entailment: "false"}
