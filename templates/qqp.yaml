description: Whether two questions are duplicates
credit: "Iyer, Dandekar and Csernai 2017"
data: hf:nyu-mll/glue:qqp
test_split: validation
fields: [question1, question2]
labels: [not_duplicate, duplicate]
metrics: [f1, accuracy]
label_words: {not_duplicate: "No", duplicate: "Yes"}
pvps:
  - name: lm-bff
    template: "{question1} {mask}, {question2|lower_first}"
  - name: question
    template: "\"{question1}\" and \"{question2}\"\nDo these questions ask the same? {mask}"
