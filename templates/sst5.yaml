description: Five grades of sentiment in film reviews
credit: "Socher et al. 2013"
data: hf:SetFit/sst5
fields: [text]
labels: [very negative, negative, neutral, positive, very positive]
metrics: [accuracy]
# LM-BFF's files.
headerless:
  columns: [label, text]
label_words: {very negative: terrible, negative: bad, neutral: okay, positive: good, very positive: great}
pvps:
  - name: lm-bff
    template: "{text} It was {mask}."
  - name: question
    template: "{text}\nWas the film terrible, bad, okay, good or great? {mask}"
