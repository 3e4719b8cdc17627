-- What a user builds on linkgate's objects once the tables are guarded.
GRANT USAGE ON SCHEMA db2 TO loader, analyst;
GRANT SELECT, INSERT, UPDATE ON db2.entity_links TO loader;
GRANT SELECT ON db2.entity_links_published TO analyst;

CREATE VIEW public.crosswalk AS
SELECT source_id, target_id, confidence_score, confidence_tier FROM db2.entity_links_published;
CREATE VIEW public.everything_published AS SELECT * FROM db2.entity_links_published;
CREATE VIEW public.backlog AS SELECT id, link_key, reason, held FROM linkgate.review_queue;
GRANT SELECT ON public.crosswalk TO analyst;
