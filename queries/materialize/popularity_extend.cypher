// One step of the dynamic program that partitions the bins into groups of nearly equal size.
// From the best partition of every prefix of the bins into n groups, it finds the best into n + 1 groups.
// `cost` is the sum of squared group sizes, `cuts` has each group's highest popularity, and `covered` is an item count.
// Parameters: $bins [{popularity, covered}], $best [{covered, cost, cuts}]
UNWIND $best AS previous
UNWIND $bins AS bin
WITH previous, bin.covered AS covered, bin.popularity AS popularity, bin.covered - previous.covered AS group_size
WHERE group_size > 0
WITH covered, group_size, previous.cost + group_size * group_size AS cost, previous.cuts + [popularity] AS cuts
ORDER BY covered, cost, group_size SKIP 0
WITH covered, collect({cost: cost, cuts: cuts}) AS ranked_partitions
UNWIND ranked_partitions[..1] AS best
RETURN covered, best.cost AS cost, best.cuts AS cuts
