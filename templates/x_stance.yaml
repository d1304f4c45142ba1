description: Stance on political questions, in German and French
credit: "Vamvas and Sennrich 2020"
# The hub's own copy, which needs no loading script.
data: hf:ZurichNLP/x_stance@refs/convert/parquet
fields: [question, comment]
labels: [AGAINST, FAVOR]
metrics: [accuracy]
label_words: {AGAINST: "No", FAVOR: "Yes"}
pvps:
  - name: pet-2
    template: "\"{question}\"{sep} {mask}. \"{comment}\""
  - name: question
    template: "Question: {question}\nComment: {comment}\nIs the comment in favor? {mask}"
  - name: pet-0
    template: "\"{question}\"{sep} {mask}. \"{comment}\""
    label_words: {AGAINST: Nein, FAVOR: Ja}
  - name: pet-1
    template: "{question}{sep} {mask}. {comment}"
    label_words: {AGAINST: Nein, FAVOR: Ja}
  - name: pet-3
    template: "{question}{sep} {mask}. {comment}"
  - name: pet-4
    template: "\"{question}\"{sep} {mask}. \"{comment}\""
    label_words: {AGAINST: Non, FAVOR: Oui}
  - name: pet-5
    template: "{question}{sep} {mask}. {comment}"
    label_words: {AGAINST: Non, FAVOR: Oui}
