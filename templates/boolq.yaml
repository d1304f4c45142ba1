description: Yes-or-no questions about a passage
credit: "Clark et al. 2019"
data: hf:aps/super_glue:boolq
test_split: validation
fields: [passage, question]
labels: ["false", "true"]
metrics: [accuracy]
label_words: {"false": "No", "true": "Yes"}
pvps:
  - name: pet-0
    template: "{passage|strip_punct}. Question: {question}? Answer: {mask}."
  - name: pet-2
    template: "{passage|strip_punct}. Based on the previous passage, {question}? {mask}."
  - name: pet-1
    template: "{passage|strip_punct}. Question: {question}? Answer: {mask}."
    label_words: {"false": "false", "true": "true"}
  - name: pet-3
    template: "{passage|strip_punct}. Based on the previous passage, {question}? {mask}."
    label_words: {"false": "false", "true": "true"}
  - name: pet-4
    template: "Based on the following passage, {question}? {mask}. {passage}"
  - name: pet-5
    template: "Based on the following passage, {question}? {mask}. {passage}"
    label_words: {"false": "false", "true": "true"}
  - name: question
    template: "{passage}\nQuestion: {question}? Yes or no? {mask}"
  - name: reading
    template: "Read this: {passage}\nNow answer: {question}? {mask}"
