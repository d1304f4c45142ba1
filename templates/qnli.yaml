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
  - name: enough
    template: "{sentence}\nIs that enough to answer \"{question}\"? {mask}"
  - name: found
    template: "Someone asks: {question}\nThey read: {sentence}\nHave they found the answer? {mask}"
  - name: claim
    template: "\"{sentence}\" answers \"{question}\". True or false? {mask}"
    label_words: {entailment: "true", not_entailment: "false"}
  - name: reply
    template: "Q: {question}\nA: {sentence}\nIs this reply to the point? {mask}"
  - name: relevance
    template: "{question}\n{sentence}\nAs an answer, that is {mask}"
    label_words: {entailment: relevant, not_entailment: irrelevant}
  - name: contains
    template: "Text: {sentence}\nDoes the text tell us this: {question} {mask}"
