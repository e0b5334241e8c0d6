-- The latest list of what exists from each source, as JSON compressed with zstd.
CREATE TABLE inventories (
    project_id integer NOT NULL REFERENCES projects,
    source     text NOT NULL,
    digest     text NOT NULL,
    items      integer NOT NULL,
    body       bytea,
    -- Why the source could not be read last time. What it gave before stays.
    error      text,
    PRIMARY KEY (project_id, source)
);

-- Derived: each variant's coverage at the first branch's newest tested commit.
CREATE TABLE coverage (
    project_id integer NOT NULL REFERENCES projects,
    -- A digest of the variant, which may be too long for an index.
    key        text NOT NULL,
    variant    text NOT NULL,
    -- Of the cases and inventories that it was counted from.
    basis      text NOT NULL,
    totals     jsonb NOT NULL,
    -- The items that are not covered, as JSON compressed with zstd.
    gaps       bytea NOT NULL,
    PRIMARY KEY (project_id, key)
);

-- A variant's totals, each time that they changed.
CREATE TABLE coverage_points (
    id         bigserial PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    key        text NOT NULL,
    seq        integer NOT NULL,
    totals     jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON coverage_points (project_id, key, id);

CREATE INDEX ON runs (setup_id) WHERE task->>'do' = 'errand';

-- Instructions that a person typed, or that exploration found, and that no corpus holds.
CREATE TABLE inquiries (
    id          bigserial PRIMARY KEY,
    project_id  integer NOT NULL REFERENCES projects,
    -- The suite whose build and driver it uses.
    suite       text NOT NULL,
    -- NULL for exploration.
    actor       text,
    kind        text NOT NULL,
    questions   jsonb NOT NULL,
    -- The commits whose cached builds are asked, oldest first, and the setup under which they are.
    surveyed    integer[] NOT NULL,
    survey_id   integer REFERENCES setups,
    -- Every one of them has answered.
    answered    boolean NOT NULL DEFAULT false,
    -- The range that is bisected. Once there is one, `questions` hold the good end's answers.
    good        integer,
    bad         integer,
    closed      boolean NOT NULL DEFAULT false,
    -- Those that it was part of when it was closed.
    regressions bigint[] NOT NULL DEFAULT '{}',
    created_at  timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON inquiries (project_id, id);

-- Which bits drive which operand, as exploration last learned it.
CREATE TABLE fields (
    project_id integer NOT NULL REFERENCES projects,
    -- A digest of the variant and the opcode.
    key        text NOT NULL,
    layouts    jsonb NOT NULL,
    PRIMARY KEY (project_id, key)
);
