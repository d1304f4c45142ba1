description: Sentiment of product reviews
credit: "Zhang, Zhao and LeCun 2015"
data: hf:fancyzhx/amazon_polarity
fields: [content]
field_aliases: {content: [text]}
labels: [negative, positive]
metrics: [accuracy]
# The original files.
headerless:
  columns: [label, title, content]
  labels: {"1": negative, "2": positive}
label_words: {negative: terrible, positive: great}
pvps:
  - name: it-was
    template: "{content} It was {mask}."
  - name: question
    template: "{content}\nIs this review negative or positive? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: sentiment
    template: "Review: {content}\nWhat is the sentiment of this review? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: overall
    template: "{content} All in all, it was {mask}."
    label_words: {negative: bad, positive: good}
  - name: liked
    template: "{content}\nDid the reviewer like it? {mask}"
    label_words: {negative: "No", positive: "Yes"}
  - name: recommend
    template: "Review: {content}\nWould its writer recommend it? {mask}"
    label_words: {negative: "No", positive: "Yes"}
  - name: tone
    template: "Read this review: {content}\nIts tone is {mask}"
    label_words: {negative: negative, positive: positive}
  - name: verdict
    template: "{content}\nIn a word, good or bad? {mask}"
    label_words: {negative: bad, positive: good}
