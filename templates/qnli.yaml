description: Whether a sentence answers a question
credit: "Rajpurkar et al. 2016; Wang et al. 2019"
data: hf:nyu-mll/glue:qnli
test_split: validation
fields: [question, sentence]
labels: [entailment, not_entailment]
metrics: [accuracy]
label_words: {entailment: "Yes", not_entailment: "No"}
pvps:
  - name: lm-bff
    template: "{question|drop_last}? {mask}, {sentence|lower_first}"
  - name: question
    template: "Question: {question}\nSentence: {sentence}\nDoes the sentence answer the question? {mask}"
