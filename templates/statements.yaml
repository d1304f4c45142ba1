description: Plain statements that are true or false, from a file of your own
credit: "The layout is that of Marks and Tegmark 2023"
fields: [statement]
labels: ["false", "true"]
metrics: [accuracy]
label_words: {"false": "false", "true": "true"}
pvps:
  - name: this-is
    template: "{statement} This is {mask}"
  - name: question
    template: "{statement}\nIs this true? {mask}"
    label_words: {"false": "No", "true": "Yes"}
  - name: true-or-false
    template: "True or false: {statement}\nAnswer: {mask}"
  - name: correct
    template: "Claim: {statement}\nIs the claim correct? {mask}"
    label_words: {"false": "No", "true": "Yes"}
  - name: verdict
    template: "\"{statement}\" That statement is {mask}."
  - name: agree
    template: "Someone says: {statement}\nDo you agree? {mask}"
    label_words: {"false": "No", "true": "Yes"}
  - name: check
    template: "Fact check: {statement}\nVerdict: {mask}"
    label_words: {"false": wrong, "true": right}
  - name: case
    template: "Is it the case that {statement|strip_punct|lower_first}? {mask}"
    label_words: {"false": "No", "true": "Yes"}
