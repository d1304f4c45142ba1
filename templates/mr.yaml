description: Sentiment of sentences from film reviews
credit: "Pang and Lee 2005"
data: hf:cornell-movie-review-data/rotten_tomatoes
fields: [text]
labels: [negative, positive]
metrics: [accuracy]
# LM-BFF's files.
headerless:
  columns: [label, text]
label_words: {negative: terrible, positive: great}
pvps:
  - name: lm-bff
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
