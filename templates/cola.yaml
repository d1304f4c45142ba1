description: Grammatical acceptability
credit: "Warstadt, Singh and Bowman 2019"
data: hf:nyu-mll/glue:cola
test_split: validation
fields: [sentence]
labels: [unacceptable, acceptable]
metrics: [matthews]
# GLUE's files.
headerless:
  columns: [source, label, mark, sentence]
label_words: {unacceptable: incorrect, acceptable: correct}
pvps:
  - name: lm-bff
    template: "{sentence} This is {mask}."
  - name: question
    template: "{sentence}\nIs this sentence grammatical? {mask}"
    label_words: {unacceptable: "No", acceptable: "Yes"}
