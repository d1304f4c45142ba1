description: The right ending of a four-sentence story. Its authors give out the files on request
credit: "Mostafazadeh et al. 2016"
fields: [input_sentence_1, input_sentence_2, input_sentence_3, input_sentence_4, sentence_quiz1, sentence_quiz2]
field_aliases:
  input_sentence_1: [InputSentence1]
  input_sentence_2: [InputSentence2]
  input_sentence_3: [InputSentence3]
  input_sentence_4: [InputSentence4]
  sentence_quiz1: [RandomFifthSentenceQuiz1]
  sentence_quiz2: [RandomFifthSentenceQuiz2]
label_column: AnswerRightEnding
labels: [first, second]
label_aliases: {"1": first, "2": second}
metrics: [accuracy]
label_words: {first: "{sentence_quiz1}", second: "{sentence_quiz2}"}
pvps:
  - name: continue
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4} {mask}"
  - name: question
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4}\nHow does the story end?\n- {sentence_quiz1}\n- {sentence_quiz2}\nAnswer: {mask}"
  - name: numbered
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4}\n1: {sentence_quiz1}\n2: {sentence_quiz2}\nWhich ending fits, 1 or 2? {mask}"
    label_words: {first: "1", second: "2"}
  - name: next
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4} What happens next? {mask}"
  - name: lettered
    template: "Story: {input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4}\nA. {sentence_quiz1}\nB. {sentence_quiz2}\nThe likelier ending is {mask}"
    label_words: {first: A, second: B}
  - name: ordinal
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4} \"{sentence_quiz1}\" or \"{sentence_quiz2}\"? The first or the second? {mask}"
    label_words: {first: first, second: second}
  - name: finish
    template: "Finish this story: {input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4}\nEnding: {mask}"
  - name: better
    template: "{input_sentence_1} {input_sentence_2} {input_sentence_3} {input_sentence_4}\nIs \"{sentence_quiz1}\" a better ending than \"{sentence_quiz2}\"? {mask}"
    label_words: {first: "Yes", second: "No"}
