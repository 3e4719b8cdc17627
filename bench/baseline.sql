-- What a careful DBA would write by hand: the basic rules in PL/pgSQL, a factor lookup, and one
-- lineage row for each decision, chained under a lock. It weighs no provenance, keeps no review
-- queue, loses its audit on rollback and has no index to find a link's history.
CREATE TABLE factors (matcher text, band int, factor int NOT NULL, PRIMARY KEY (matcher, band));
INSERT INTO factors
SELECT matcher, band, 10000
FROM unnest('{m0,m1,m2}'::text[]) AS matcher, unnest('{0,25,50,60,70,80,90,95,100}'::int[]) AS band;

CREATE TABLE lineage (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    payload jsonb NOT NULL,
    hash bytea NOT NULL
);
CREATE TABLE audit (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    reason text NOT NULL,
    attempted jsonb NOT NULL
);
ALTER TABLE db2.entity_links ADD claimed_score int, ADD claimed_tier text;

CREATE FUNCTION chain(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    INSERT INTO lineage (payload, hash)
    VALUES (payload, sha256(
        coalesce((SELECT hash FROM lineage ORDER BY id DESC LIMIT 1), '')
        || convert_to(payload::text, 'UTF8')));
END
$$;

CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reason text;
    signals int;
    well_formed boolean;
    multiplier int;
BEGIN
    IF jsonb_typeof(NEW.evidence) = 'array' THEN
        SELECT count(DISTINCT signal ->> 'signal_name') FILTER (WHERE signal -> 'weight' > '0'),
               bool_and(btrim(signal ->> 'signal_name') <> ''
                        AND jsonb_typeof(signal -> 'weight') = 'number')
        INTO signals, well_formed
        FROM jsonb_array_elements(NEW.evidence) AS signal;
    END IF;
    IF NOT coalesce(
        NEW.confidence_score BETWEEN 0 AND 100
        AND NEW.match_method IN ('exact', 'fuzzy', 'inferred')
        AND NEW.last_reviewed BETWEEN now() - interval '24h' AND now() + interval '5m'
        AND NEW.requires_review IS NOT NULL AND well_formed, false)
    THEN
        reason := 'invalid_fields';
    ELSIF NEW.confidence_tier IS DISTINCT FROM (CASE
        WHEN NEW.confidence_score >= 80 THEN 'VERIFIED'
        WHEN NEW.confidence_score >= 50 THEN 'PROBABLE' ELSE 'SPECULATIVE' END)
    THEN
        reason := 'tier_mismatch';
    ELSE
        SELECT factor INTO multiplier FROM factors
        WHERE matcher = NEW.matcher AND band <= NEW.confidence_score ORDER BY band DESC LIMIT 1;
        NEW.claimed_score := NEW.confidence_score;
        NEW.claimed_tier := NEW.confidence_tier;
        NEW.confidence_score := NEW.confidence_score * coalesce(multiplier, 10000) / 10000;
        NEW.confidence_tier := CASE WHEN NEW.confidence_score >= 80 AND signals >= 2
            THEN 'VERIFIED' ELSE 'PROBABLE' END;
        IF NEW.confidence_score < 50 THEN
            reason := 'speculative';
        END IF;
    END IF;
    IF reason IS NULL THEN
        RETURN NEW;
    END IF;
    INSERT INTO audit (reason, attempted) VALUES (reason, to_jsonb(NEW));
    PERFORM chain(jsonb_build_object(
        'source_id', NEW.source_id, 'target_id', NEW.target_id, 'reason', reason,
        'matcher', NEW.matcher, 'claimed_score', NEW.claimed_score, 'evidence', NEW.evidence));
    RETURN NULL;
END
$$;

CREATE FUNCTION history() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.confidence_score - NEW.confidence_score >= 20
        OR (OLD.confidence_tier = 'VERIFIED' AND NEW.confidence_tier <> 'VERIFIED')
    THEN
        INSERT INTO audit (reason, attempted) VALUES ('held', to_jsonb(NEW));
        OLD.requires_review := true;
        RETURN OLD;
    END IF;
    RETURN NEW;
END
$$;

-- Repeats chain() to save the baseline a call on every stored row.
CREATE FUNCTION log() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    payload jsonb := jsonb_build_object(
        'source_id', NEW.source_id, 'target_id', NEW.target_id, 'matcher', NEW.matcher,
        'claimed_score', NEW.claimed_score, 'score', NEW.confidence_score,
        'tier', NEW.confidence_tier, 'evidence', NEW.evidence, 'role', session_user);
BEGIN
    PERFORM pg_advisory_xact_lock(1);
    INSERT INTO lineage (payload, hash)
    VALUES (payload, sha256(
        coalesce((SELECT hash FROM lineage ORDER BY id DESC LIMIT 1), '')
        || convert_to(payload::text, 'UTF8')));
    RETURN NULL;
END
$$;

-- An upsert's update gets a row that its insert has judged, so it checks only the history.
CREATE TRIGGER gate BEFORE INSERT ON db2.entity_links FOR EACH ROW EXECUTE FUNCTION gate();
CREATE TRIGGER history BEFORE UPDATE ON db2.entity_links FOR EACH ROW EXECUTE FUNCTION history();
CREATE TRIGGER log AFTER INSERT OR UPDATE ON db2.entity_links FOR EACH ROW EXECUTE FUNCTION log();
