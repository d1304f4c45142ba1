description: Whether a pronoun refers to a given noun
credit: "Levesque, Davis and Morgenstern 2012"
data: hf:aps/super_glue:wsc
test_split: validation
fields: [text, span2_text, span1_text]
labels: ["false", "true"]
format: wsc
metrics: [accuracy]
label_words: {"false": "No", "true": "Yes"}
pvps:
  - name: refers
    template: "{text} The pronoun \"{span2_text|keep}\" refers to {span1_text|keep}? {mask}."
  - name: question
    template: "{text}\nIn this passage, does \"{span2_text|keep}\" refer to \"{span1_text|keep}\"? {mask}"
  - name: pet-0
    template: "{starred} The pronoun '*{span2_text|keep}*' refers to {mask}."
    label_words: {"false": other, "true": "{span1_text}"}
    multi_token: generate
  - name: pet-1
    template: "{starred} In the previous sentence, the pronoun '*{span2_text|keep}*' refers to {mask}."
    label_words: {"false": other, "true": "{span1_text}"}
    multi_token: generate
  - name: pet-2
    template: "{starred} Question: In the passage above, what does the pronoun '*{span2_text|keep}*' refer to? Answer: {mask}."
    label_words: {"false": other, "true": "{span1_text}"}
    multi_token: generate
