-- The application event of each stored row in `link`, for finish.sql to append.
-- Every value that goes between quotes unescaped is one of the gate's own words.
SELECT nextval('linkgate.event_ids'), micros, 'application', @table@, @key@, concat(
    '{"version":', link.@link_version@,
    ',"matcher":' || to_json(@matcher_text@)::text,
    ',"context":' || to_json(@context_text@)::text,
    ',"method":"', link.@match_method@,
    '","claimed_score":', link.@claimed_score@, ',"claimed_tier":"', link.@claimed_tier@,
    '","score":', link.@confidence_score@, ',"tier":"', link.@confidence_tier@,
    '","level":"', link.@evidence_level@, '","stamp":', link.@link_stamp@,
    before_evidence, link.@evidence@::jsonb, '}')
FROM link
