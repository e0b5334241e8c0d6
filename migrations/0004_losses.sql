-- How often a worker vanished while it held the job.
ALTER TABLE jobs ADD COLUMN losses integer NOT NULL DEFAULT 0;
