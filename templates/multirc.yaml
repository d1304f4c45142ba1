description: Whether an answer to a question about a passage is right
credit: "Khashabi et al. 2018"
data: hf:aps/super_glue:multirc
test_split: validation
fields: [paragraph, question, answer]
labels: ["false", "true"]
format: multirc
metrics: [f1, exact_match, accuracy]
label_words: {"false": "No", "true": "Yes"}
pvps:
  - name: pet-0
    template: "{paragraph|strip_punct}. Question: {question|strip_punct|keep}? Is it {answer|strip_punct|keep}? {mask}."
  - name: pet-1
    template: "{paragraph|strip_punct}. Question: {question|strip_punct|keep}? Is the correct answer \"{answer|keep}\"? {mask}."
  - name: pet-2
    template: "{paragraph|strip_punct}. Based on the previous passage, {question|strip_punct|keep}? Is \"{answer|keep}\" a correct answer? {mask}."
  - name: pet-3
    template: "{paragraph} {question|keep} - [ {mask} ] {answer|keep}"
    label_words: {"false": "False", "true": "True"}
