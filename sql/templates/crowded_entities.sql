-- The links of each entity that has several records of one dataset, strongest first. `link` is the
-- name that entities.sql finds the published links under, so they are read once.
WITH link AS MATERIALIZED (@links@), member AS MATERIALIZED (@entities@), crowded AS (
    SELECT entity_id FROM member GROUP BY entity_id, dataset HAVING count(*) > 1
)
SELECT member.entity_id, @key@::text AS key, published.@confidence_score@ AS score,
       @first_dataset@ AS first_dataset, @first_record@ AS first_record,
       @second_dataset@ AS second_dataset, @second_record@ AS second_record
FROM link AS published
JOIN member ON member.record = @first_record@ COLLATE "C"
           AND coalesce(member.dataset, '') = coalesce(@first_dataset@, '') COLLATE "C"
WHERE member.entity_id IN (TABLE crowded)
ORDER BY member.entity_id COLLATE "C", 3 DESC, @key@::text COLLATE "C"
