// Sets each item's popularity: the training dialogues that mention it plus its positive training interactions.
// The validation interactions are those of $validation_fold whose nodes' hashes have an even sum.
// Under a method without folds, `fold` is -1 for training, 5 for validation and 6 for testing.
// Slots: condition, which selects the items. Parameters: those of the condition, $dataset, $test_fold, $validation_fold
MATCH (i:Item)
WHERE i.dataset = $dataset AND {{condition}}
WITH i
OPTIONAL MATCH (i)<-[mention:MENTIONS]-(m:Message)<-[:HAS_MESSAGE]-(d:Dialogue)
WHERE d.split = 'train' AND d.dataset = $dataset AND m.dataset = $dataset AND mention.position IS NOT NULL
WITH i, count(DISTINCT d.hash) AS dialogue_count
OPTIONAL MATCH (i)<-[r:INTERACTED]-(u:User)
WHERE u.dataset = $dataset AND r.weight > 0 AND r.fold < 5 AND r.fold <> $test_fold
  AND (r.fold <> $validation_fold OR (u.hash + i.hash) % 2 = 1)
WITH i, dialogue_count, count(u.hash) AS user_count
SET i.popularity = dialogue_count + user_count
