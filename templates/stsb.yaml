description: Similarity of two sentences, from 0 to 5
credit: "Cer et al. 2017"
data: hf:nyu-mll/glue:stsb
test_split: validation
fields: [sentence1, sentence2]
labels: [low, high]
range: [0, 5]
metrics: [pearson, spearman]
label_words: {low: "No", high: "Yes"}
pvps:
  - name: lm-bff
    template: "{sentence1} {mask}, {sentence2|lower_first}"
  - name: question
    template: "\"{sentence1}\" and \"{sentence2}\"\nDo these sentences mean the same? {mask}"
