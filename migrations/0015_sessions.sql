-- A browser that is signed in, known by the hash of its cookie.
CREATE TABLE sessions (
    sha256       bytea PRIMARY KEY,
    name         text NOT NULL,
    rights       jsonb NOT NULL,
    -- The stored token that signed it in, if one did.
    token_id     integer REFERENCES tokens ON DELETE CASCADE,
    -- What a provider issued, if one signed it in, encrypted with a key that only the cookie gives.
    sealed       bytea,
    -- When the provider was last asked for the rights, and since when a request has been asking again.
    checked_at   timestamptz NOT NULL DEFAULT now(),
    asking_since timestamptz,
    expires_at   timestamptz NOT NULL
);
