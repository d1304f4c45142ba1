description: Topics of questions and their answers
credit: "Zhang, Zhao and LeCun 2015"
data: hf:community-datasets/yahoo_answers_topics
fields: [text]
field_aliases: {text: [question_title, question_content, best_answer]}
label_column: topic
labels: ["Society & Culture", "Science & Mathematics", Health, "Education & Reference", "Computers & Internet", Sports, "Business & Finance", "Entertainment & Music", "Family & Relationships", "Politics & Government"]
metrics: [accuracy]
# The original files.
format: zhang
headerless:
  columns: [topic, question_title, question_content, best_answer]
  labels: {"1": "Society & Culture", "2": "Science & Mathematics", "3": Health, "4": "Education & Reference", "5": "Computers & Internet", "6": Sports, "7": "Business & Finance", "8": "Entertainment & Music", "9": "Family & Relationships", "10": "Politics & Government"}
label_words: {"Society & Culture": Society, "Science & Mathematics": Science, Health: Health, "Education & Reference": Education, "Computers & Internet": Computer, Sports: Sports, "Business & Finance": Business, "Entertainment & Music": Entertainment, "Family & Relationships": Relationship, "Politics & Government": Politics}
pvps:
  - name: pet-0
    template: " {mask}: {text}"
  - name: question
    template: "{text}\nWhat is the topic of this question? {mask}"
  - name: pet-1
    template: " {mask} Question: {text}"
  - name: pet-3
    template: "{text} ( {mask} )"
  - name: pet-4
    template: "[ Category: {mask} ] {text}"
  - name: pet-5
    template: " {mask} - {text}"
  - name: pet-2
    template: "{question_title} {question_content} ( {mask} ) {best_answer}"
