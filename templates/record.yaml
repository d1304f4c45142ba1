description: The entity of a news passage that completes a sentence
credit: "Zhang et al. 2018"
data: hf:aps/super_glue:record
test_split: validation
format: record
fields: [passage, query]
metrics: [f1, exact_match]
pvps:
  - name: pet-0
    template: "{passage} {before|keep} {mask}{gap|map(space= ;none=)}{after|keep}"
    multi_token: max-first
  - name: question
    template: "{passage}\nWhat does @placeholder stand for in \"{query|keep}\"? {mask}"
# A passage's distinct entities, in order. Those that it lacks are blank.
label_words: {
  entity1: "{entity1}", entity2: "{entity2}", entity3: "{entity3}", entity4: "{entity4}",
  entity5: "{entity5}", entity6: "{entity6}", entity7: "{entity7}", entity8: "{entity8}",
  entity9: "{entity9}", entity10: "{entity10}", entity11: "{entity11}", entity12: "{entity12}",
  entity13: "{entity13}", entity14: "{entity14}", entity15: "{entity15}", entity16: "{entity16}",
  entity17: "{entity17}", entity18: "{entity18}", entity19: "{entity19}", entity20: "{entity20}",
  entity21: "{entity21}", entity22: "{entity22}", entity23: "{entity23}", entity24: "{entity24}",
  entity25: "{entity25}", entity26: "{entity26}", entity27: "{entity27}", entity28: "{entity28}",
  entity29: "{entity29}", entity30: "{entity30}", entity31: "{entity31}", entity32: "{entity32}",
  entity33: "{entity33}", entity34: "{entity34}", entity35: "{entity35}", entity36: "{entity36}",
  entity37: "{entity37}", entity38: "{entity38}", entity39: "{entity39}", entity40: "{entity40}",
  entity41: "{entity41}", entity42: "{entity42}", entity43: "{entity43}", entity44: "{entity44}",
  entity45: "{entity45}", entity46: "{entity46}", entity47: "{entity47}", entity48: "{entity48}",
  entity49: "{entity49}", entity50: "{entity50}", entity51: "{entity51}", entity52: "{entity52}",
  entity53: "{entity53}", entity54: "{entity54}", entity55: "{entity55}", entity56: "{entity56}",
  entity57: "{entity57}", entity58: "{entity58}", entity59: "{entity59}", entity60: "{entity60}"
}
