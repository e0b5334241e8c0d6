-- docs/forges.md explains what these tables serve.

-- Pull and merge requests, and the heads of a merge queue, which have no number.
CREATE TABLE requests (
    id           bigserial PRIMARY KEY,
    project_id   integer NOT NULL REFERENCES projects,
    -- Its gates' topic.
    topic        text NOT NULL,
    number       bigint,

    -- What the newest webhook said.
    title        text NOT NULL,
    author       text,
    url          text,
    source       text NOT NULL,
    target       text NOT NULL,
    head_ref     text NOT NULL,
    announced    text NOT NULL,
    fork         boolean NOT NULL,
    merge_commit text,
    closed_at    timestamptz,
    -- Which webhook is the newest, by the forge's clock. The rank settles a tie.
    event_at     timestamptz NOT NULL,
    event_rank   integer NOT NULL,

    -- There is work to do until `followed` has caught up with `version`.
    version      bigint NOT NULL DEFAULT 1,
    followed     bigint NOT NULL DEFAULT 0,
    attempts     integer NOT NULL DEFAULT 0,
    not_before   timestamptz NOT NULL DEFAULT now(),
    error        text,
    -- The commit at `head_ref`, and its gate unless it may not run.
    head         text,
    gate_id      bigint,
    approved     text,
    approved_by  text,
    UNIQUE (project_id, topic)
);
CREATE INDEX ON requests (project_id) WHERE followed < version;
CREATE INDEX ON requests (gate_id);

-- The outbox: a row for each thing that is shown elsewhere, holding what it should now say.
CREATE TABLE deliveries (
    id         bigserial PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    request_id bigint REFERENCES requests ON DELETE CASCADE,
    channel    text NOT NULL,
    key        text NOT NULL,
    message    jsonb NOT NULL,
    version    bigint NOT NULL DEFAULT 1,
    state      text NOT NULL DEFAULT 'waiting',
    attempts   integer NOT NULL DEFAULT 0,
    not_before timestamptz NOT NULL DEFAULT now(),
    error      text,
    -- Written into a comment, which is found by it when the reply that gave its id was lost.
    marker     text NOT NULL DEFAULT gen_random_uuid()::text,
    begun      boolean NOT NULL DEFAULT false,
    comment_id bigint,
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, channel, key)
);
CREATE INDEX ON deliveries (project_id, channel, not_before) WHERE state = 'waiting';
CREATE INDEX ON deliveries (request_id);

-- Nothing is sent with an account's secret until then. An account is named by the secret's variable.
CREATE TABLE delivery_pauses (
    account text PRIMARY KEY,
    until   timestamptz NOT NULL
);

-- Where each branch stood when a suite first watched it. What came before is not announced.
CREATE TABLE first_heads (
    suite_id integer NOT NULL REFERENCES suites,
    branch   text NOT NULL,
    seq      integer NOT NULL,
    PRIMARY KEY (suite_id, branch)
);
