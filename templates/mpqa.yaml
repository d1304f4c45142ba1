description: Polarity of opinion phrases
credit: "Wiebe, Wilson and Cardie 2005"
data: hf:jxm/mpqa
fields: [text]
field_aliases: {text: [sentence]}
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
    template: "{text}\nIs this phrase negative or positive? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: sentiment
    template: "Phrase: {text}\nWhat is the sentiment of this phrase? {mask}"
    label_words: {negative: negative, positive: positive}
  - name: overall
    template: "{text} All in all, it was {mask}."
    label_words: {negative: bad, positive: good}
