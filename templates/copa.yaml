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
  - name: continue
    template: "{premise|strip_punct}{question|map(cause= because;effect=, so)} {mask}"
  - name: numbered
    template: "{premise}\n1: {choice1}\n2: {choice2}\nWhich is the {question|keep}, 1 or 2? {mask}"
    label_words: {choice1: "1", choice2: "2"}
  - name: what
    template: "{premise} What {question|map(cause=led to this;effect=happened next)}? {mask}"
    label_words: {choice1: "{choice1}", choice2: "{choice2}"}
  - name: lettered
    template: "Event: {premise}\nA. {choice1}\nB. {choice2}\nThe more plausible {question|keep} is {mask}"
    label_words: {choice1: A, choice2: B}
  - name: ordinal
    template: "\"{choice1}\" or \"{choice2}\"? Which is the {question|keep} of \"{premise}\", the first or the second? {mask}"
    label_words: {choice1: first, choice2: second}
