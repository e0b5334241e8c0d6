-- How often cases of the suite have been given another opcode. A server that holds them in memory then reads them again.
ALTER TABLE suites ADD COLUMN regroupings integer NOT NULL DEFAULT 0;
