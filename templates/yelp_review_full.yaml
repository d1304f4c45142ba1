description: Star ratings of business reviews
credit: "Zhang, Zhao and LeCun 2015"
data: hf:Yelp/yelp_review_full
fields: [text]
labels: ["1 star", "2 stars", "3 stars", "4 stars", "5 stars"]
metrics: [accuracy]
# The original files.
format: zhang
headerless:
  columns: [label, text]
  labels: {"1": "1 star", "2": "2 stars", "3": "3 stars", "4": "4 stars", "5": "5 stars"}
label_words: {"1 star": terrible, "2 stars": bad, "3 stars": okay, "4 stars": good, "5 stars": great}
pvps:
  - name: pet-0
    template: "It was {mask}. {text}"
  - name: question
    template: "{text}\nWas it terrible, bad, okay, good or great? {mask}"
  - name: pet-1
    template: "{text|strip_punct}. All in all, it was {mask}."
  - name: pet-2
    template: "Just {mask}!{sep} {text}"
  - name: pet-3
    template: "{text}{sep} In summary, the restaurant is {mask}."
