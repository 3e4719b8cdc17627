BEGIN;
SELECT plan(17);

CREATE ROLE pgtap_writer;
GRANT USAGE ON SCHEMA db2 TO pgtap_writer;
GRANT ALL ON db2.entity_links TO pgtap_writer;
CREATE FUNCTION public.write_link(target text, score integer, tier text) RETURNS void
BEGIN ATOMIC
    INSERT INTO db2.entity_links (
        source_id, target_id, confidence_score, confidence_tier, evidence, match_method,
        last_reviewed, requires_review)
    VALUES ('a', target, score, tier, '[{"signal_name": "name", "weight": 1}]', 'fuzzy', now(), false);
END;
CREATE FUNCTION public.deploy(path text[], value jsonb, replaces integer DEFAULT NULL) RETURNS jsonb
RETURN linkgate.deploy_policy(
    jsonb_set((SELECT document FROM linkgate.policies ORDER BY version DESC LIMIT 1), path, value),
    'a test', replaces => replaces);
CREATE TABLE public.keyless (a integer);
SELECT lives_ok($$SELECT deploy('{tables,db2.entity_links,on_block}', '"reject"')$$, 'a deploy');

SET LOCAL ROLE pgtap_writer;
SELECT lives_ok($$SELECT write_link('b', 70, 'PROBABLE')$$, 'a good claim');
SELECT throws_ok($$SELECT write_link('c', 70, 'VERIFIED')$$, '23L01', NULL, 'a bad claim');
SELECT throws_ok('DELETE FROM db2.entity_links', 'LG002', NULL, 'DELETE');
SELECT throws_ok('TRUNCATE db2.entity_links', 'LG002', NULL, 'TRUNCATE');
SELECT throws_ok($$UPDATE db2.entity_links SET target_id = 'z'$$, 'LG002', NULL, 'a change of key');
SELECT throws_ok(
    $$CREATE TRIGGER "~z" BEFORE UPDATE ON db2.entity_links FOR EACH ROW
      EXECUTE FUNCTION suppress_redundant_updates_trigger()$$,
    'LG009', NULL, 'a trigger after the gate''s');
SELECT throws_ok('TABLE linkgate.lineage', '42501', NULL, 'a writer reading the lineage');
RESET ROLE;

SELECT throws_ok('DELETE FROM linkgate.lineage', 'LG003', NULL, 'rewriting history');
SELECT throws_ok('GRANT ALL ON linkgate.lineage TO PUBLIC', 'LG009', NULL, 'regranting it');
SELECT throws_ok($$SELECT deploy('{gate,audit}', '"none"')$$, '22L01', NULL, 'a bad policy');
SELECT throws_ok(
    $$SELECT deploy('{tables,db2.entity_links,on_delete}', '"record"')$$,
    'LG005', NULL, 'loosening without amend');
SELECT throws_ok(
    $$SELECT deploy('{gate,audit}', '"durable"', 1)$$, 'LG006', NULL, 'a stale deploy');
SELECT throws_ok(
    $$SELECT deploy('{tables,public.keyless}', '{"key": ["a"]}')$$,
    'LG008', NULL, 'a table that cannot be guarded');
SELECT throws_ok($$SELECT linkgate.approve(0, 'note')$$, 'LG007', NULL, 'no such review item');
SELECT throws_ok(
    $$SELECT linkgate.detach('public.keyless', 'note')$$, '22023', NULL, 'an unguarded table');
SELECT throws_ok(
    $$SELECT linkgate.detach('db2.entity_links', 'note'); SELECT write_link('d', 70, 'PROBABLE')$$,
    'LG012', NULL, 'a write to a detached table');

SELECT finish();
ROLLBACK;
