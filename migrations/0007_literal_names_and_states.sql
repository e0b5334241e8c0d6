-- Columns, tables and stored tags take the words of the glossary.
ALTER TABLE runs RENAME COLUMN trial TO rerun_result;
ALTER TABLE results RENAME COLUMN shifts TO diffs;
ALTER TABLE jobs RENAME COLUMN losses TO lost_leases;
ALTER TABLE gates RENAME COLUMN judgement TO verdict;
ALTER TABLE turns RENAME TO last_leases;

UPDATE runs SET task = jsonb_build_object('do', 'analysis', 'analysis', task->'errand') WHERE task->>'do' = 'errand';
UPDATE jobs SET task = jsonb_build_object('do', 'analysis', 'analysis', task->'errand') WHERE task->>'do' = 'errand';
DROP INDEX runs_setup_id_idx1;
CREATE INDEX runs_analyses ON runs (setup_id) WHERE task->>'do' = 'analysis';
UPDATE deliveries SET message = (message - 'light') || jsonb_build_object('state', message->'light') WHERE message ? 'light';

-- Each column that holds an enum takes only that enum's names.
ALTER TABLE runs ADD CHECK (ending IN (
    'done', 'build-failed', 'suite-failed', 'could-not-run', 'cancelled', 'withdrawn'));
ALTER TABLE jobs ADD CHECK (purpose IN (
    'head', 'rerun', 'gate', 'recheck', 'inquiry', 'bisect', 'release', 'inventory', 'backfill', 'explore'));
ALTER TABLE regressions ADD CHECK (state IN (
    'open', 'fixed', 'unreachable', 'withdrawn', 'merged'));
ALTER TABLE regressions ADD CHECK (stage IN (
    'narrowing', 'paused', 'confirming', 'unconfirmed', 'environment', 'hidden', 'found'));
ALTER TABLE regressions ADD CHECK (fix_stage IN (
    'narrowing', 'paused', 'confirming', 'unconfirmed', 'environment', 'hidden', 'found'));
ALTER TABLE regressions ADD CHECK (triage IN (
    'new', 'acknowledged', 'intended'));
ALTER TABLE regressions ADD CHECK (relation IN (
    'reland', 'cherry-pick', 'reverted-fix'));
ALTER TABLE deliveries ADD CHECK (channel IN (
    'forge', 'slack', 'mail'));
ALTER TABLE deliveries ADD CHECK (state IN (
    'waiting', 'sent', 'failed', 'dropped'));
ALTER TABLE tokens ADD CHECK (scope IN (
    'read', 'ci', 'triage', 'worker', 'admin'));
ALTER TABLE cases ADD CHECK (kind IN (
    'encode', 'decode', 'roundtrip', 'reject', 'execute', 'test'));
ALTER TABLE inquiries ADD CHECK (kind IN (
    'encode', 'decode', 'roundtrip', 'reject', 'execute', 'test'));
