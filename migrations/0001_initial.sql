-- docs/storage.md explains this schema.

CREATE TABLE projects (
    id          serial PRIMARY KEY,
    name        text NOT NULL UNIQUE,
    environment text NOT NULL DEFAULT '',
    -- The plan is up to date when `planned` has caught up with `version`.
    version     bigint NOT NULL DEFAULT 1,
    planned     bigint NOT NULL DEFAULT 0,
    fetched_at  timestamptz,
    error       text
);

-- `seq` is dense, and every parent's is lower than its children's.
CREATE TABLE commits (
    project_id   integer NOT NULL REFERENCES projects,
    seq          integer NOT NULL,
    sha          text COLLATE "C" NOT NULL,
    parents      integer[] NOT NULL,
    author       text NOT NULL,
    committed_at timestamptz NOT NULL,
    subject      text NOT NULL,
    PRIMARY KEY (project_id, seq),
    UNIQUE (project_id, sha)
);

-- The watched branches, in the config's order, and the watched tags.
CREATE TABLE refs (
    project_id integer NOT NULL REFERENCES projects,
    name       text NOT NULL,
    is_tag     boolean NOT NULL,
    seq        integer NOT NULL,
    position   integer NOT NULL,
    PRIMARY KEY (project_id, is_tag, name)
);

CREATE TABLE suites (
    id         serial PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    name       text NOT NULL,
    UNIQUE (project_id, name)
);

-- Snapshots of outside corpora, as tar compressed with zstd.
CREATE TABLE corpora (
    digest  text PRIMARY KEY,
    archive bytea NOT NULL
);

CREATE TABLE setups (
    id            serial PRIMARY KEY,
    suite_id      integer NOT NULL REFERENCES suites,
    -- Names the setup to workers, who may also serve other databases.
    public_id     text NOT NULL DEFAULT gen_random_uuid()::text,
    config_digest text NOT NULL,
    corpus_digest text NOT NULL,
    environment   text NOT NULL,
    spec          jsonb NOT NULL,
    is_current    boolean NOT NULL DEFAULT false,
    activated_at  timestamptz NOT NULL DEFAULT clock_timestamp(),
    UNIQUE (suite_id, config_digest, corpus_digest, environment)
);
CREATE UNIQUE INDEX ON setups (suite_id) WHERE is_current;

-- Where each branch stood when a setup first saw it. Backfill counts from there.
CREATE TABLE origins (
    setup_id integer NOT NULL REFERENCES setups,
    branch   text NOT NULL,
    seq      integer NOT NULL,
    PRIMARY KEY (setup_id, branch)
);

-- `id` is dense within a suite. The location is the one at commit `seq`, where it was first seen.
CREATE TABLE cases (
    suite_id integer NOT NULL,
    id       integer NOT NULL,
    line     integer NOT NULL,
    seq      integer NOT NULL,
    key      bytea NOT NULL,
    kind     text NOT NULL,
    variant  text NOT NULL,
    input    text NOT NULL,
    context  text NOT NULL,
    opcode   text NOT NULL,
    file     text NOT NULL,
    -- The input and the first expectation, squeezed for searching.
    terms    text COLLATE "C" NOT NULL,
    PRIMARY KEY (suite_id, id),
    UNIQUE (suite_id, key)
);

-- Distinct outcomes, as a JSON array. A slot of 0 or more is one case; slot -1-n is the block of
-- 64 cases from 64n, which is used when a run brings many new outcomes at once, and is compressed
-- with zstd.
CREATE TABLE outcome_packs (
    suite_id integer NOT NULL,
    slot     integer NOT NULL,
    outcomes bytea NOT NULL
);
CREATE INDEX ON outcome_packs (suite_id, slot);

-- A cell for each case: a snapshot, or else a patch against `base_id`.
CREATE TABLE states (
    id          bigserial PRIMARY KEY,
    suite_id    integer NOT NULL REFERENCES suites,
    base_id     bigint REFERENCES states,
    -- Patches and patched cells since the last snapshot.
    depth       integer NOT NULL,
    patched     integer NOT NULL,
    patch_cases integer[] NOT NULL,
    patch_cells integer[] NOT NULL,
    -- Four bytes a cell, the highest first.
    snapshot    bytea,
    CHECK (base_id IS NOT NULL OR snapshot IS NOT NULL)
);

-- Never updated.
CREATE TABLE runs (
    id         bigserial PRIMARY KEY,
    setup_id   integer NOT NULL REFERENCES setups,
    seq        integer NOT NULL,
    task       jsonb NOT NULL,
    -- It covers one of this many parts of the suite, counted from 0.
    shard      smallint NOT NULL,
    shards     smallint NOT NULL,
    ending     text NOT NULL,
    reason     text NOT NULL,
    state_id   bigint REFERENCES states,
    trial      jsonb,
    clean      boolean NOT NULL,
    built      boolean NOT NULL,
    seconds    real NOT NULL,
    worker     text NOT NULL,
    lease      text UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON runs (setup_id, seq);
CREATE INDEX ON runs (setup_id) WHERE ending <> 'done';

CREATE TABLE logs (
    run_id bigint PRIMARY KEY REFERENCES runs,
    build  text NOT NULL,
    tool   text NOT NULL
);

-- Derived: a commit's runs folded, and how that differs from its neighbour.
CREATE TABLE results (
    setup_id  integer NOT NULL REFERENCES setups,
    seq       integer NOT NULL,
    state_id  bigint NOT NULL REFERENCES states,
    -- The states that were folded.
    sources   bigint[] NOT NULL,
    neighbour integer,
    -- Of all that `shifts` and the commit's row in `change_lists` were derived from.
    basis     text NOT NULL,
    shifts    bytea NOT NULL,
    passing   integer NOT NULL,
    failing   integer NOT NULL,
    other     integer NOT NULL,
    -- Bit n is set where the commit's `change_lists.kinds` holds n.
    kinds     integer NOT NULL,
    PRIMARY KEY (setup_id, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- Derived, and rewritten whenever a run lands between two others. The arrays run in step. A kind
-- is a change's place in the view below, from 0, plus 8 where a merge only brought it in.
CREATE TABLE change_lists (
    setup_id integer NOT NULL,
    seq      integer NOT NULL,
    opcodes  text[] COLLATE "C" NOT NULL,
    kinds    smallint[] NOT NULL,
    cases    integer[] NOT NULL,
    PRIMARY KEY (setup_id, seq)
) WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX ON change_lists USING gin (opcodes) WITH (fastupdate = off);

CREATE VIEW changes AS
SELECT setup_id, seq, c.opcode, c.cases, c.kind >= 8 AS inherited,
       (ARRAY['broke', 'fixed', 'added', 'removed', 'lost-support', 'expectation-changed', 'output-changed'])[c.kind % 8 + 1] AS change
FROM change_lists l, unnest(l.opcodes, l.kinds, l.cases) AS c (opcode, kind, cases);

-- Derived.
CREATE TABLE flaky_cases (
    setup_id integer NOT NULL REFERENCES setups,
    case_id  integer NOT NULL,
    seen_at  integer NOT NULL,
    made_by  integer,
    PRIMARY KEY (setup_id, case_id)
);

CREATE TABLE regressions (
    id             bigserial PRIMARY KEY,
    project_id     integer NOT NULL REFERENCES projects,
    state          text NOT NULL,
    stage          text NOT NULL,
    -- The number of the worst difference. Lower is worse.
    severity       integer NOT NULL,
    candidates     integer[] NOT NULL,
    cases          integer NOT NULL,
    opcodes        text[] NOT NULL,
    open_on        text[] NOT NULL,
    fix_candidates integer[] NOT NULL,
    fix_stage      text,
    causes         jsonb NOT NULL,
    -- Of the finding that the columns above were written from.
    basis          text NOT NULL,
    split_from     bigint REFERENCES regressions,
    merged_into    bigint REFERENCES regressions,
    related_to     bigint REFERENCES regressions,
    relation       text,
    triage         text NOT NULL DEFAULT 'new',
    bug            text,
    created_at     timestamptz NOT NULL DEFAULT now(),
    updated_at     timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON regressions (project_id, state);

-- A regression's cases in one suite, as roaring bitmaps.
CREATE TABLE regression_parts (
    regression_id bigint NOT NULL REFERENCES regressions,
    setup_id      integer NOT NULL REFERENCES setups,
    good          integer NOT NULL,
    bad           integer NOT NULL,
    cases         bytea NOT NULL,
    still_failing bytea NOT NULL,
    PRIMARY KEY (regression_id, setup_id)
);

CREATE TABLE regression_events (
    id            bigserial PRIMARY KEY,
    regression_id bigint NOT NULL REFERENCES regressions,
    actor         text NOT NULL,
    action        text NOT NULL,
    detail        text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON regression_events (regression_id);

-- Ranges that someone asked to have bisected.
CREATE TABLE ranges (
    id         bigserial PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    good       integer NOT NULL,
    bad        integer NOT NULL,
    opcodes    text[] NOT NULL,
    max_builds integer,
    actor      text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, good, bad)
);

-- A finished job stays, as `done`, until a plan has taken its run into account.
CREATE TABLE jobs (
    id           bigserial PRIMARY KEY,
    project_id   integer NOT NULL REFERENCES projects,
    setup_id     integer NOT NULL REFERENCES setups,
    seq          integer NOT NULL,
    task         jsonb NOT NULL,
    key          text NOT NULL,
    shard        smallint NOT NULL,
    shards       smallint NOT NULL,
    purpose      text NOT NULL,
    priority     integer NOT NULL,
    -- A person asked for it, so no plan removes it.
    manual       boolean NOT NULL DEFAULT false,
    attempts     integer NOT NULL DEFAULT 0,
    last_error   text,
    not_before   timestamptz NOT NULL DEFAULT now(),
    lease        text UNIQUE,
    worker       text,
    instance     text,
    started_at   timestamptz,
    leased_until timestamptz,
    done         boolean NOT NULL DEFAULT false,
    created_at   timestamptz NOT NULL DEFAULT now(),
    UNIQUE (key, shard)
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX ON jobs (project_id, seq);

-- When each project last had a job leased, so that they take turns.
CREATE TABLE turns (
    project_id integer PRIMARY KEY REFERENCES projects,
    served_at  timestamptz NOT NULL
);

CREATE TABLE workers (
    name        text PRIMARY KEY,
    slots       integer NOT NULL,
    environment text NOT NULL,
    -- The one project that its token allows, if so limited.
    project     text,
    labels      text[] NOT NULL,
    seen_at     timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE tokens (
    id         serial PRIMARY KEY,
    name       text NOT NULL,
    sha256     bytea NOT NULL UNIQUE,
    scope      text NOT NULL,
    project    text,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);

-- For each commit of a suite, its result under the newest setup that tested it. A result with a
-- neighbour is preferred, since only that says what changed.
CREATE VIEW shown_results AS
SELECT r.*, s.suite_id, s.is_current
FROM results r JOIN setups s ON s.id = r.setup_id
WHERE NOT EXISTS (
    SELECT FROM setups o JOIN results b ON b.setup_id = o.id AND b.seq = r.seq
    WHERE o.suite_id = s.suite_id AND o.id <> s.id
      AND (b.neighbour IS NOT NULL, o.activated_at) > (r.neighbour IS NOT NULL, s.activated_at)
);

-- A case's cell in a state.
CREATE FUNCTION state_cell(state bigint, case_id integer) RETURNS integer LANGUAGE sql STABLE AS $$
    WITH RECURSIVE chain (next, cell) AS (
        SELECT state, NULL::integer
        UNION ALL
        SELECT s.base_id, CASE WHEN s.snapshot IS NOT NULL THEN ('x' || encode(substr(s.snapshot, 4 * case_id + 1, 4), 'hex'))::bit(32)::integer
                               ELSE s.patch_cells[array_position(s.patch_cases, case_id)] END
        FROM chain JOIN states s ON s.id = chain.next WHERE chain.cell IS NULL
    )
    SELECT cell FROM chain WHERE cell IS NOT NULL
$$;

-- A case's status at a tested commit, under the suite's current setup. NULL where the commit is
-- untested, lacks the case, or gave it different statuses in different runs.
CREATE FUNCTION case_status(project text, suite text, sha text, case_id integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT (ARRAY['pass', 'fail', 'crash', 'timeout', 'xfail', 'xpass', 'unsupported'])[state_cell(r.state_id, $4) & 7]
    FROM projects p
    JOIN suites s ON s.project_id = p.id AND s.name = $2
    JOIN setups u ON u.suite_id = s.id AND u.is_current
    JOIN commits c ON c.project_id = p.id AND c.sha = $3
    JOIN results r ON r.setup_id = u.id AND r.seq = c.seq
    WHERE p.name = $1
$$;
