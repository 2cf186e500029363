// The items that are most often mentioned in the same dialogues as an item.
// Parameters: $dataset, $item, $limit = 25
MATCH (i:Item)<-[:MENTIONS]-(:Message)<-[:HAS_MESSAGE]-(d:Dialogue)
WHERE i.dataset = $dataset AND i.hash >= 0 AND i.id = $item
WITH DISTINCT d
MATCH (d)-[:HAS_MESSAGE]->(:Message)-[:MENTIONS]->(other_item:Item)
WHERE other_item.id <> $item
WITH other_item, count(DISTINCT d.hash) AS dialogues
RETURN other_item.id AS id, other_item.name AS name, dialogues, other_item.popularity AS popularity
ORDER BY dialogues DESC, other_item.hash LIMIT $limit
