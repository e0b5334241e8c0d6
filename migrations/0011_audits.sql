-- Each comparison of a branch's build with its suite's references.
CREATE TABLE audits (
    id         bigserial PRIMARY KEY,
    suite_id   integer NOT NULL REFERENCES suites,
    seq        integer NOT NULL,
    -- Why it did not finish.
    error      text,
    agreement  jsonb NOT NULL,
    -- How many findings it was the first to make.
    found      integer NOT NULL,
    -- Each opcode's agreement and what is unproven, as JSON. Only a suite's newest finished audit keeps it.
    details    text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ON audits (suite_id, id);

-- The ways in which a tool differs from its references.
CREATE TABLE findings (
    id            bigserial PRIMARY KEY,
    suite_id      integer NOT NULL REFERENCES suites,
    -- A digest of the opcode, the kind of difference and the place.
    key           text NOT NULL,
    -- The example and its commands, as JSON, and the example as a case of the suite.
    disagreement  text NOT NULL,
    case_id       integer NOT NULL,
    cell          integer NOT NULL,
    -- The commit at which it was last seen, and the one at which its example no longer showed it.
    seq           integer NOT NULL,
    gone_at       integer,
    -- The example was then neither right nor wrong.
    is_unsure     boolean NOT NULL DEFAULT false,
    -- It puts the example to older builds.
    inquiry_id    bigint REFERENCES inquiries,
    decision      text NOT NULL DEFAULT 'new' CHECK (decision IN ('new', 'acknowledged', 'accepted', 'reference')),
    actor         text,
    reason        text NOT NULL DEFAULT '',
    acceptance_id bigint REFERENCES acceptances,
    UNIQUE (suite_id, key)
);

-- Its cases are an audit's findings, and are judged by the suite's reference.
ALTER TABLE inquiries ADD COLUMN by_reference boolean NOT NULL DEFAULT false;
