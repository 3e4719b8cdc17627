-- The query of the view <table>_entities, in the words of pg_get_viewdef. It hands the links to a
-- function that reads no table, so the view's rights and row-level security are those of
-- <table>_published. It repeats that view's query, so that either can be replaced alone.
SELECT member.entity_id, member.record, member.dataset
FROM (
    SELECT array_agg(@first_dataset@) AS first_datasets, array_agg(@first_record@) AS first_records,
           array_agg(@second_dataset@) AS second_datasets, array_agg(@second_record@) AS second_records
    FROM (@published@) published
) ends,
LATERAL linkgate._entities(
    ends.first_datasets, ends.first_records, ends.second_datasets, ends.second_records,
    @numbered@, @qualified@
) member (entity_id, record, dataset)
