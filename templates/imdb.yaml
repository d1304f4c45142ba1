description: Sentiment of whole film reviews
credit: "Maas et al. 2011"
data: hf:stanfordnlp/imdb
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
  - name: liked
    template: "{text}\nDid the reviewer like it? {mask}"
    label_words: {negative: "No", positive: "Yes"}
  - name: recommend
    template: "Review: {text}\nWould its writer recommend it? {mask}"
    label_words: {negative: "No", positive: "Yes"}
  - name: tone
    template: "Read this review: {text}\nIts tone is {mask}"
    label_words: {negative: negative, positive: positive}
  - name: verdict
    template: "{text}\nIn a word, good or bad? {mask}"
    label_words: {negative: bad, positive: good}
