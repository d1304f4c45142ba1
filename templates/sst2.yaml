description: Sentiment of sentences from film reviews
credit: "Socher et al. 2013"
# Whole sentences. The training split of GLUE and stanfordnlp/sst2 is 67,000 phrases.
data: hf:SetFit/sst2
test_split: validation
fields: [sentence]
field_aliases: {sentence: [text]}
labels: [negative, positive]
metrics: [accuracy]
label_words: {negative: terrible, positive: great}
pvps:
  - name: lm-bff
    template: "{sentence} It was {mask}."
  - name: question
    template: "{sentence}\nIs this review negative or positive? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: sentiment
    template: "Review: {sentence}\nWhat is the sentiment of this review? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: overall
    template: "{sentence} All in all, it was {mask}."
    label_words: {negative: bad, positive: good}
