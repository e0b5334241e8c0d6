-- The guilty hunks and the repair of a regression, or the guilty hunks of a gate.
CREATE TABLE diagnoses (
    project_id    integer NOT NULL REFERENCES projects,
    gate_id       bigint UNIQUE REFERENCES gates ON DELETE CASCADE,
    regression_id bigint UNIQUE REFERENCES regressions ON DELETE CASCADE,
    -- The commit that is taken apart, and a digest of all else that the body was worked out from.
    seq           integer NOT NULL,
    basis         text NOT NULL,
    -- As JSON. A patch may hold what jsonb can't.
    body          text NOT NULL,
    is_done       boolean NOT NULL,
    repair_commit text,
    -- The jobs of its next trial.
    wanted        jsonb NOT NULL,
    -- The address of the request that a maintainer had opened with the repair.
    request       text,
    CHECK ((gate_id IS NULL) <> (regression_id IS NULL))
);
CREATE INDEX ON diagnoses (project_id);

ALTER TABLE jobs DROP CONSTRAINT jobs_purpose_check;
ALTER TABLE jobs ADD CHECK (purpose IN (
    'head', 'rerun', 'gate', 'recheck', 'inquiry', 'bisect', 'release', 'inventory', 'backfill', 'explore', 'diagnosis'));
