-- The moves of watched branches whose commits are still to be tested.
CREATE TABLE pushes (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id integer NOT NULL REFERENCES projects,
    old        integer NOT NULL,
    new        integer NOT NULL
);

-- The commits that gave a regression's failing cases another wrong answer.
ALTER TABLE regressions ADD altered_by integer[] NOT NULL DEFAULT '{}';

ALTER TABLE regressions DROP CONSTRAINT regressions_state_check;
ALTER TABLE regressions ADD CHECK (state IN (
    'open', 'fixed', 'deleted', 'unreachable', 'withdrawn', 'merged'));
