description: Whether two news sentences are paraphrases
credit: "Dolan and Brockett 2005"
data: hf:nyu-mll/glue:mrpc
test_split: validation
fields: [sentence1, sentence2]
field_aliases: {sentence1: ["#1 String"], sentence2: ["#2 String"]}
labels: [not_equivalent, equivalent]
metrics: [f1, accuracy]
label_words: {not_equivalent: "No", equivalent: "Yes"}
pvps:
  - name: lm-bff
    template: "{sentence1} {mask}, {sentence2|lower_first}"
  - name: question
    template: "\"{sentence1}\" and \"{sentence2}\"\nDo these sentences mean the same? {mask}"
