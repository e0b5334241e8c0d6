-- Derived: a row for each commit at which a case's runs disagree. `ran` is the cell that the
-- commit's state holds, and `counts_as` the one that its changes are counted by.
ALTER TABLE flaky_cases RENAME COLUMN seen_at TO seq;
ALTER TABLE flaky_cases
    ADD COLUMN ran integer NOT NULL DEFAULT 65536,
    ADD COLUMN counts_as integer NOT NULL DEFAULT 65536,
    -- False where confirming reruns overrule the run that disagrees.
    ADD COLUMN aside boolean NOT NULL DEFAULT true,
    -- The case has not been steady for long enough since, on some branch.
    ADD COLUMN recent boolean NOT NULL DEFAULT true,
    DROP CONSTRAINT flaky_cases_pkey,
    ADD PRIMARY KEY (setup_id, seq, case_id);

-- For each cell of an `explain` task, in order, the cell that the run made of it.
ALTER TABLE runs ADD COLUMN explanations integer[];

-- Open requests are judged again, under the stricter rules.
UPDATE gates SET due = true WHERE closed_at IS NULL;
