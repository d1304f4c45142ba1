description: Subjective or objective sentences about films
credit: "Pang and Lee 2004"
data: hf:SetFit/subj
fields: [text]
labels: [objective, subjective]
metrics: [accuracy]
# LM-BFF's files.
headerless:
  columns: [label, text]
  labels: {"0": subjective, "1": objective}
label_words: {objective: objective, subjective: subjective}
pvps:
  - name: lm-bff
    template: "{text} This is {mask}."
  - name: question
    template: "{text}\nIs this sentence a fact or an opinion? {mask}"
    label_words: {objective: fact, subjective: opinion}
