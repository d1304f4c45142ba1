description: Sentiment of short reviews, bundled for trying things out
credit: "Model-written and model-labelled for promptkit. Not a benchmark."
data: demo
fields: [text]
labels: [negative, positive]
metrics: [accuracy]
label_words: {negative: terrible, positive: great}
pvps:
  - name: it-was
    template: "{text} It was {mask}."
  - name: question
    template: "{text}\nIs this review negative or positive? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: sentiment
    template: "Review: {text}\nWhat is the sentiment of this review? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: overall
    template: "{text} All in all, it was {mask}."
    label_words: {negative: bad, positive: good}
