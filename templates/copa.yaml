description: The likelier cause or effect, of two
credit: "Roemmele, Bejan and Gordon 2011"
data: hf:aps/super_glue:copa
test_split: validation
fields: [premise, choice1, choice2]
labels: [choice1, choice2]
metrics: [accuracy]
label_words: {choice1: "{choice1|strip_punct|lower_first}", choice2: "{choice2|strip_punct|lower_first}"}
pvps:
  - name: pet-0
    multi_token: max-first
    hinge: mean
    template: "\"{choice1|strip_punct|lower_first}\" or \"{choice2|strip_punct|lower_first}\"? {premise|strip_punct}{question|map(cause= because;effect=, so)} {mask}."
  - name: question
    template: "{premise}\nWhich is the likelier {question|keep}?\n- {choice1}\n- {choice2}\nAnswer: {mask}"
    label_words: {choice1: "{choice1}", choice2: "{choice2}"}
  - name: pet-1
    multi_token: max-first
    hinge: mean
    template: "{choice1|strip_punct|lower_first} or {choice2|strip_punct|lower_first}? {premise|strip_punct}{question|map(cause= because;effect=, so)} {mask}."
