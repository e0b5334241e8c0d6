-- A suite has one history, whatever setups its runs were made under. Of several results for one
-- commit, the one that pages showed stays. Every run stays.
CREATE TEMPORARY TABLE kept AS
SELECT DISTINCT ON (suite_id, seq) suite_id, setup_id, seq FROM shown_results ORDER BY suite_id, seq, setup_id DESC;

-- A regression's part names the state that holds its cases as they were at its bad end.
ALTER TABLE regression_parts
    ADD state_id bigint REFERENCES states,
    ADD inquiry_id bigint REFERENCES inquiries,
    DROP CONSTRAINT regression_parts_pkey;
UPDATE regression_parts p SET state_id = r.state_id FROM results r WHERE (r.setup_id, r.seq) = (p.setup_id, p.bad);
CREATE INDEX ON regression_parts (regression_id);

-- A rerun's state holds its first sample of each case.
UPDATE runs u SET state_id = r.state_id FROM results r
WHERE u.rerun_result IS NOT NULL AND (r.setup_id, r.seq) = (u.setup_id, u.seq);

DROP VIEW shown_results, changes;

ALTER TABLE results ADD suite_id integer REFERENCES suites, DROP CONSTRAINT results_pkey;
UPDATE results r SET suite_id = k.suite_id FROM kept k WHERE (k.setup_id, k.seq) = (r.setup_id, r.seq);
DELETE FROM results WHERE suite_id IS NULL;
-- Its differences may be from a result that is gone, so they are worked out again.
UPDATE results r SET basis = '', neighbour = NULL WHERE neighbour IS NOT NULL
    AND NOT EXISTS (SELECT FROM kept k WHERE (k.setup_id, k.seq) = (r.setup_id, r.neighbour));
ALTER TABLE results ADD PRIMARY KEY (suite_id, seq);

ALTER TABLE change_lists ADD suite_id integer, DROP CONSTRAINT change_lists_pkey;
UPDATE change_lists c SET suite_id = k.suite_id FROM kept k WHERE (k.setup_id, k.seq) = (c.setup_id, c.seq);
DELETE FROM change_lists WHERE suite_id IS NULL;
ALTER TABLE change_lists DROP setup_id, ADD PRIMARY KEY (suite_id, seq);

ALTER TABLE flaky_cases ADD suite_id integer REFERENCES suites, DROP CONSTRAINT flaky_cases_pkey;
UPDATE flaky_cases f SET suite_id = u.suite_id FROM setups u WHERE u.id = f.setup_id AND u.is_current;
DELETE FROM flaky_cases WHERE suite_id IS NULL;
ALTER TABLE flaky_cases DROP setup_id, ADD PRIMARY KEY (suite_id, seq, case_id);

DROP TABLE kept;

CREATE VIEW changes AS
SELECT suite_id, seq, c.opcode, c.cases, c.kind >= 8 AS inherited,
       (ARRAY['broke', 'fixed', 'added', 'removed', 'lost-support', 'expectation-changed', 'output-changed'])[c.kind % 8 + 1] AS change
FROM change_lists l, unnest(l.opcodes, l.kinds, l.cases) AS c (opcode, kind, cases);

CREATE OR REPLACE FUNCTION case_status(project text, suite text, sha text, case_id integer) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT (ARRAY['pass', 'fail', 'crash', 'timeout', 'xfail', 'xpass', 'unsupported'])[state_cell(r.state_id, $4) & 7]
    FROM projects p
    JOIN suites s ON s.project_id = p.id AND s.name = $2
    JOIN commits c ON c.project_id = p.id AND c.sha = $3
    JOIN results r ON r.suite_id = s.id AND r.seq = c.seq
    WHERE p.name = $1
$$;

-- Names the suite to workers, who may also serve other databases.
ALTER TABLE suites ADD public_id text NOT NULL DEFAULT gen_random_uuid()::text;
-- `listing` has a cell for each case of an outside corpus, with the answer that it expects.
ALTER TABLE setups DROP public_id, ADD listing bigint REFERENCES states;

-- The cases of an inquiry are run with its suite's tool, and numbered among that suite's cases.
ALTER TABLE runs ADD inquiry_id bigint REFERENCES inquiries;
ALTER TABLE jobs ADD inquiry_id bigint REFERENCES inquiries;
CREATE INDEX ON runs (inquiry_id) WHERE inquiry_id IS NOT NULL;
-- A commit among those surveyed that is built if need be.
ALTER TABLE inquiries ADD build_from integer;
-- The setups under which surveys ran as suites of their own. The server moves those runs as it starts.
CREATE TABLE old_surveys AS SELECT id AS inquiry_id, survey_id AS setup_id FROM inquiries WHERE survey_id IS NOT NULL;
ALTER TABLE inquiries DROP survey_id;

-- The commits whose runs have changed since the last plan, and how many plans have read them.
CREATE TABLE new_runs (
    project_id integer NOT NULL,
    seq        integer NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01);
ALTER TABLE projects ADD plans bigint NOT NULL DEFAULT 0;

-- A digest of the files and lines that `cases` holds for one shard of a suite.
CREATE TABLE case_places (
    suite_id integer NOT NULL REFERENCES suites,
    shard    smallint NOT NULL,
    digest   text NOT NULL,
    PRIMARY KEY (suite_id, shard)
);

-- A person's word that some new answers are right. It outlives the gate on which it was given.
CREATE TABLE acceptances (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id    integer NOT NULL REFERENCES projects,
    gate_id       bigint REFERENCES gates ON DELETE SET NULL,
    regression_id bigint REFERENCES regressions,
    opcodes       text[] NOT NULL,
    actor         text NOT NULL,
    reason        text NOT NULL,
    created_at    timestamptz NOT NULL DEFAULT now(),
    undone_by     text,
    undone_at     timestamptz
);

-- The arrays run in step. Each cell is a failure, whose outcome holds the old answer and the new.
CREATE TABLE accepted_answers (
    acceptance_id bigint NOT NULL REFERENCES acceptances,
    suite_id      integer NOT NULL REFERENCES suites,
    cases         integer[] NOT NULL,
    cells         integer[] NOT NULL,
    PRIMARY KEY (acceptance_id, suite_id)
);

-- By suite id: the state that holds the cells of the cases in `broke`.
ALTER TABLE gates ADD broken_states jsonb NOT NULL DEFAULT '{}';

ALTER TABLE regressions DROP CONSTRAINT regressions_state_check;
ALTER TABLE regressions ADD CHECK (state IN (
    'open', 'fixed', 'deleted', 'accepted', 'unreachable', 'withdrawn', 'merged'));
