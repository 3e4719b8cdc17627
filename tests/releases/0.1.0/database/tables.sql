-- A user's tables before they are guarded, beside the three of `install --starter`.
CREATE SCHEMA "Art Data";
CREATE TYPE "Art Data".method AS ENUM ('exact', 'fuzzy');
CREATE TABLE "Art Data"."Works" (
    "Left" integer,
    "Right" uuid,
    score integer,
    confidence_tier text,
    evidence jsonb,
    match_method "Art Data".method,
    last_reviewed timestamptz,
    requires_review boolean,
    remark text,
    PRIMARY KEY ("Left", "Right")
) PARTITION BY RANGE ("Left");
CREATE TABLE "Art Data".early PARTITION OF "Art Data"."Works" FOR VALUES FROM (0) TO (3);
CREATE TABLE "Art Data".late PARTITION OF "Art Data"."Works" DEFAULT;
