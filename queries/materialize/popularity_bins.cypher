// Returns each distinct popularity with `covered`, the cumulative number of items up to that popularity.
// Parameters: $dataset
MATCH (i:Item)
WHERE i.dataset = $dataset AND i.hash >= 0
WITH i.popularity AS popularity, count(*) AS items
WITH collect({popularity: popularity, items: items}) AS bins
UNWIND bins AS bin
UNWIND bins AS lower_bin
WITH bin.popularity AS popularity, lower_bin
WHERE lower_bin.popularity <= popularity
RETURN popularity, sum(lower_bin.items) AS covered
