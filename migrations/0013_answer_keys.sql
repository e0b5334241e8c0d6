-- What finds a case by its input or by any of its answers. An entry holds 32 bits of a key's digest,
-- and then the case's number. Four more bits of the digest are the bucket. A row's entries are sorted.
CREATE TABLE answer_keys (
    suite_id integer NOT NULL,
    bucket   smallint NOT NULL,
    entries  bigint[] NOT NULL
);
ALTER TABLE answer_keys ALTER entries SET STORAGE EXTERNAL;
CREATE INDEX ON answer_keys (suite_id, bucket);

-- The cases below this number were stored without keys. The server adds theirs in the background.
ALTER TABLE suites ADD unkeyed integer NOT NULL DEFAULT 0;
UPDATE suites s SET unkeyed = (SELECT coalesce(max(id) + 1, 0) FROM cases WHERE suite_id = s.id);

-- Coverage is counted again, since a round trip alone covers nothing.
UPDATE coverage SET basis = '';
