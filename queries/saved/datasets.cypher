// The datasets in the store.
MATCH (d:Dataset)
WHERE d.hash = 0 AND d.key = d.dataset + ':Dataset'
RETURN d.dataset AS dataset, d.language AS language, d.`options` <> '' AS materialized ORDER BY dataset
