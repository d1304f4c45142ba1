description: Topics of news stories
credit: "Zhang, Zhao and LeCun 2015; corpus by A. Gulli"
data: hf:fancyzhx/ag_news
fields: [text]
field_aliases: {text: [title, description]}
labels: [World, Sports, Business, Sci/Tech]
metrics: [accuracy]
# The original files.
format: zhang
headerless:
  columns: [label, title, description]
  labels: {"1": World, "2": Sports, "3": Business, "4": Sci/Tech}
label_words: {World: World, Sports: Sports, Business: Business, Sci/Tech: Tech}
pvps:
  - name: pet-0
    template: " {mask}: {text}"
  - name: question
    template: "{text}\nIs this news about World, Sports, Business or Tech? {mask}"
  - name: pet-1
    template: " {mask} News: {text}"
  - name: pet-3
    template: "{text} ( {mask} )"
  - name: pet-4
    template: "[ Category: {mask} ] {text}"
  - name: pet-5
    template: " {mask} - {text}"
  - name: pet-2
    template: "{title} ( {mask} ) {description}"
  - name: section
    template: "{text}\nWhich section of the paper is this from? {mask}"
  - name: topic
    template: "Article: {text}\nIts topic is {mask}"
