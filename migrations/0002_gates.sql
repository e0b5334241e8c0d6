-- A question of whether a commit breaks anything that works at its base.
CREATE TABLE gates (
    id         bigserial PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    -- A request, a branch or the like, whose newest gate replaces the one before.
    topic      text,
    seq        integer NOT NULL,
    -- The commit itself, or the ancestor that stands for it under the project's `paths`.
    tested     integer NOT NULL,
    base       integer NOT NULL,
    actor      text NOT NULL,
    judgement  jsonb NOT NULL,
    -- By suite id: the cases that broke, and those whose break someone marked as intended.
    broke      jsonb NOT NULL DEFAULT '{}',
    accepted   jsonb NOT NULL DEFAULT '{}',
    accepted_by text,
    -- The next plan judges it.
    due        boolean NOT NULL DEFAULT true,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When it was replaced or called off or, with no topic, judged.
    closed_at  timestamptz
);
CREATE INDEX ON gates (project_id, topic, id);
CREATE INDEX ON gates (project_id, tested);
CREATE INDEX ON gates (project_id, base);
CREATE INDEX ON gates (project_id) WHERE due;

-- Commits that are known only through gates. Their runs say nothing about any branch.
CREATE TABLE proposals (
    project_id integer NOT NULL REFERENCES projects,
    seq        integer NOT NULL,
    PRIMARY KEY (project_id, seq)
);

-- Results files from other CI. One waits here until its commit is known, and then becomes a run.
CREATE TABLE uploads (
    id         bigserial PRIMARY KEY,
    suite_id   integer NOT NULL REFERENCES suites,
    sha        text COLLATE "C" NOT NULL,
    shard      smallint NOT NULL,
    shards     smallint NOT NULL,
    -- Of the file, so that sending it again changes nothing.
    digest     bytea NOT NULL,
    actor      text NOT NULL,
    -- As a worker would send it. NULL once it is a run.
    body       bytea,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (suite_id, sha, shard, shards, digest)
);
CREATE INDEX ON uploads (suite_id) WHERE body IS NOT NULL;
