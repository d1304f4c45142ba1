description: Sentiment of business reviews
credit: "Zhang, Zhao and LeCun 2015"
data: hf:fancyzhx/yelp_polarity
fields: [text]
labels: [negative, positive]
metrics: [accuracy]
# The original files.
format: zhang
headerless:
  columns: [label, text]
  labels: {"1": negative, "2": positive}
label_words: {negative: bad, positive: good}
pvps:
  - name: pet-0
    template: "It was {mask}. {text}"
  - name: question
    template: "{text}\nWas it bad or good? {mask}"
  - name: pet-1
    template: "{text|strip_punct}. All in all, it was {mask}."
  - name: pet-2
    template: "Just {mask}!{sep} {text}"
  - name: pet-3
    template: "{text}{sep} In summary, the restaurant is {mask}."
