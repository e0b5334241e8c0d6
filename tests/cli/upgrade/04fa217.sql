SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.case_status(project text, suite text, sha text, case_id integer) RETURNS text
    LANGUAGE sql STABLE
    AS $_$
    SELECT (ARRAY['pass', 'fail', 'crash', 'timeout', 'xfail', 'xpass', 'unsupported'])[state_cell(r.state_id, $4) & 7]
    FROM projects p
    JOIN suites s ON s.project_id = p.id AND s.name = $2
    JOIN setups u ON u.suite_id = s.id AND u.is_current
    JOIN commits c ON c.project_id = p.id AND c.sha = $3
    JOIN results r ON r.setup_id = u.id AND r.seq = c.seq
    WHERE p.name = $1
$_$;
CREATE FUNCTION public.state_cell(state bigint, case_id integer) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
    WITH RECURSIVE chain (next, cell) AS (
        SELECT state, NULL::integer
        UNION ALL
        SELECT s.base_id, CASE WHEN s.snapshot IS NOT NULL THEN ('x' || encode(substr(s.snapshot, 4 * case_id + 1, 4), 'hex'))::bit(32)::integer
                               ELSE s.patch_cells[array_position(s.patch_cases, case_id)] END
        FROM chain JOIN states s ON s.id = chain.next WHERE chain.cell IS NULL
    )
    SELECT cell FROM chain WHERE cell IS NOT NULL
$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.cases (
    suite_id integer NOT NULL,
    id integer NOT NULL,
    line integer NOT NULL,
    seq integer NOT NULL,
    key bytea NOT NULL,
    kind text NOT NULL,
    variant text NOT NULL,
    input text NOT NULL,
    context text NOT NULL,
    opcode text NOT NULL,
    file text NOT NULL,
    terms text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.change_lists (
    setup_id integer NOT NULL,
    seq integer NOT NULL,
    opcodes text[] NOT NULL COLLATE pg_catalog."C",
    kinds smallint[] NOT NULL,
    cases integer[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE VIEW public.changes AS
 SELECT l.setup_id,
    l.seq,
    c.opcode,
    c.cases,
    (c.kind >= 8) AS inherited,
    (ARRAY['broke'::text, 'fixed'::text, 'added'::text, 'removed'::text, 'lost-support'::text, 'expectation-changed'::text, 'output-changed'::text])[(((c.kind)::integer % 8) + 1)] AS change
   FROM public.change_lists l,
    LATERAL UNNEST(l.opcodes, l.kinds, l.cases) c(opcode, kind, cases);
CREATE TABLE public.commits (
    project_id integer NOT NULL,
    seq integer NOT NULL,
    sha text NOT NULL COLLATE pg_catalog."C",
    parents integer[] NOT NULL,
    author text NOT NULL,
    committed_at timestamp with time zone NOT NULL,
    subject text NOT NULL
);
CREATE TABLE public.corpora (
    digest text NOT NULL,
    archive bytea NOT NULL
);
CREATE TABLE public.coverage (
    project_id integer NOT NULL,
    key text NOT NULL,
    variant text NOT NULL,
    basis text NOT NULL,
    totals jsonb NOT NULL,
    gaps bytea NOT NULL
);
CREATE TABLE public.coverage_points (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    key text NOT NULL,
    seq integer NOT NULL,
    totals jsonb NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.coverage_points_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.coverage_points_id_seq OWNED BY public.coverage_points.id;
CREATE TABLE public.deliveries (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    request_id bigint,
    channel text NOT NULL,
    key text NOT NULL,
    message jsonb NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    state text DEFAULT 'waiting'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    error text,
    marker text DEFAULT (gen_random_uuid())::text NOT NULL,
    begun boolean DEFAULT false NOT NULL,
    comment_id bigint,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.deliveries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.deliveries_id_seq OWNED BY public.deliveries.id;
CREATE TABLE public.delivery_pauses (
    account text NOT NULL,
    until timestamp with time zone NOT NULL
);
CREATE TABLE public.fields (
    project_id integer NOT NULL,
    key text NOT NULL,
    layouts jsonb NOT NULL
);
CREATE TABLE public.first_heads (
    suite_id integer NOT NULL,
    branch text NOT NULL,
    seq integer NOT NULL
);
CREATE TABLE public.flaky_cases (
    setup_id integer NOT NULL,
    case_id integer NOT NULL,
    seen_at integer NOT NULL,
    made_by integer
);
CREATE TABLE public.gates (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    topic text,
    seq integer NOT NULL,
    tested integer NOT NULL,
    base integer NOT NULL,
    actor text NOT NULL,
    judgement jsonb NOT NULL,
    broke jsonb DEFAULT '{}'::jsonb NOT NULL,
    accepted jsonb DEFAULT '{}'::jsonb NOT NULL,
    accepted_by text,
    due boolean DEFAULT true NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    closed_at timestamp with time zone
);
CREATE SEQUENCE public.gates_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.gates_id_seq OWNED BY public.gates.id;
CREATE TABLE public.inquiries (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    suite text NOT NULL,
    actor text,
    kind text NOT NULL,
    questions jsonb NOT NULL,
    surveyed integer[] NOT NULL,
    survey_id integer,
    answered boolean DEFAULT false NOT NULL,
    good integer,
    bad integer,
    closed boolean DEFAULT false NOT NULL,
    regressions bigint[] DEFAULT '{}'::bigint[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.inquiries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.inquiries_id_seq OWNED BY public.inquiries.id;
CREATE TABLE public.inventories (
    project_id integer NOT NULL,
    source text NOT NULL,
    digest text NOT NULL,
    items integer NOT NULL,
    body bytea,
    error text
);
CREATE TABLE public.jobs (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    setup_id integer NOT NULL,
    seq integer NOT NULL,
    task jsonb NOT NULL,
    key text NOT NULL,
    shard smallint NOT NULL,
    shards smallint NOT NULL,
    purpose text NOT NULL,
    priority integer NOT NULL,
    manual boolean DEFAULT false NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    last_error text,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    lease text,
    worker text,
    instance text,
    started_at timestamp with time zone,
    leased_until timestamp with time zone,
    done boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    losses integer DEFAULT 0 NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.01');
CREATE SEQUENCE public.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_id_seq OWNED BY public.jobs.id;
CREATE TABLE public.logs (
    run_id bigint NOT NULL,
    build text NOT NULL,
    tool text NOT NULL
);
CREATE TABLE public.origins (
    setup_id integer NOT NULL,
    branch text NOT NULL,
    seq integer NOT NULL
);
CREATE TABLE public.outcome_packs (
    suite_id integer NOT NULL,
    slot integer NOT NULL,
    outcomes bytea NOT NULL
);
CREATE TABLE public.projects (
    id integer NOT NULL,
    name text NOT NULL,
    environment text DEFAULT ''::text NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    planned bigint DEFAULT 0 NOT NULL,
    fetched_at timestamp with time zone,
    error text
);
CREATE SEQUENCE public.projects_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.projects_id_seq OWNED BY public.projects.id;
CREATE TABLE public.proposals (
    project_id integer NOT NULL,
    seq integer NOT NULL
);
CREATE TABLE public.ranges (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    good integer NOT NULL,
    bad integer NOT NULL,
    opcodes text[] NOT NULL,
    max_builds integer,
    actor text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.ranges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.ranges_id_seq OWNED BY public.ranges.id;
CREATE TABLE public.refs (
    project_id integer NOT NULL,
    name text NOT NULL,
    is_tag boolean NOT NULL,
    seq integer NOT NULL,
    "position" integer NOT NULL
);
CREATE TABLE public.regression_events (
    id bigint NOT NULL,
    regression_id bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    detail text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.regression_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.regression_events_id_seq OWNED BY public.regression_events.id;
CREATE TABLE public.regression_parts (
    regression_id bigint NOT NULL,
    setup_id integer NOT NULL,
    good integer NOT NULL,
    bad integer NOT NULL,
    cases bytea NOT NULL,
    still_failing bytea NOT NULL
);
CREATE TABLE public.regressions (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    state text NOT NULL,
    stage text NOT NULL,
    severity integer NOT NULL,
    candidates integer[] NOT NULL,
    cases integer NOT NULL,
    opcodes text[] NOT NULL,
    open_on text[] NOT NULL,
    fix_candidates integer[] NOT NULL,
    fix_stage text,
    causes jsonb NOT NULL,
    basis text NOT NULL,
    split_from bigint,
    merged_into bigint,
    related_to bigint,
    relation text,
    triage text DEFAULT 'new'::text NOT NULL,
    bug text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.regressions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.regressions_id_seq OWNED BY public.regressions.id;
CREATE TABLE public.requests (
    id bigint NOT NULL,
    project_id integer NOT NULL,
    topic text NOT NULL,
    number bigint,
    title text NOT NULL,
    author text,
    url text,
    source text NOT NULL,
    target text NOT NULL,
    head_ref text NOT NULL,
    announced text NOT NULL,
    fork boolean NOT NULL,
    merge_commit text,
    closed_at timestamp with time zone,
    event_at timestamp with time zone NOT NULL,
    event_rank integer NOT NULL,
    version bigint DEFAULT 1 NOT NULL,
    followed bigint DEFAULT 0 NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    error text,
    head text,
    gate_id bigint,
    approved text,
    approved_by text
);
CREATE SEQUENCE public.requests_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.requests_id_seq OWNED BY public.requests.id;
CREATE TABLE public.results (
    setup_id integer NOT NULL,
    seq integer NOT NULL,
    state_id bigint NOT NULL,
    sources bigint[] NOT NULL,
    neighbour integer,
    basis text NOT NULL,
    shifts bytea NOT NULL,
    passing integer NOT NULL,
    failing integer NOT NULL,
    other integer NOT NULL,
    kinds integer NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.05');
CREATE TABLE public.runs (
    id bigint NOT NULL,
    setup_id integer NOT NULL,
    seq integer NOT NULL,
    task jsonb NOT NULL,
    shard smallint NOT NULL,
    shards smallint NOT NULL,
    ending text NOT NULL,
    reason text NOT NULL,
    state_id bigint,
    trial jsonb,
    clean boolean NOT NULL,
    built boolean NOT NULL,
    seconds real NOT NULL,
    worker text NOT NULL,
    lease text,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.runs_id_seq OWNED BY public.runs.id;
CREATE TABLE public.setups (
    id integer NOT NULL,
    suite_id integer NOT NULL,
    public_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    config_digest text NOT NULL,
    corpus_digest text NOT NULL,
    environment text NOT NULL,
    spec jsonb NOT NULL,
    is_current boolean DEFAULT false NOT NULL,
    activated_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE SEQUENCE public.setups_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.setups_id_seq OWNED BY public.setups.id;
CREATE VIEW public.shown_results AS
 SELECT r.setup_id,
    r.seq,
    r.state_id,
    r.sources,
    r.neighbour,
    r.basis,
    r.shifts,
    r.passing,
    r.failing,
    r.other,
    r.kinds,
    s.suite_id,
    s.is_current
   FROM (public.results r
     JOIN public.setups s ON ((s.id = r.setup_id)))
  WHERE (NOT (EXISTS ( SELECT
           FROM (public.setups o
             JOIN public.results b ON (((b.setup_id = o.id) AND (b.seq = r.seq))))
          WHERE ((o.suite_id = s.suite_id) AND (o.id <> s.id) AND (ROW((b.neighbour IS NOT NULL), o.activated_at) > ROW((r.neighbour IS NOT NULL), s.activated_at))))));
CREATE TABLE public.states (
    id bigint NOT NULL,
    suite_id integer NOT NULL,
    base_id bigint,
    depth integer NOT NULL,
    patched integer NOT NULL,
    patch_cases integer[] NOT NULL,
    patch_cells integer[] NOT NULL,
    snapshot bytea,
    CONSTRAINT states_check CHECK (((base_id IS NOT NULL) OR (snapshot IS NOT NULL)))
);
CREATE SEQUENCE public.states_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.states_id_seq OWNED BY public.states.id;
CREATE TABLE public.suites (
    id integer NOT NULL,
    project_id integer NOT NULL,
    name text NOT NULL
);
CREATE SEQUENCE public.suites_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.suites_id_seq OWNED BY public.suites.id;
CREATE TABLE public.tokens (
    id integer NOT NULL,
    name text NOT NULL,
    sha256 bytea NOT NULL,
    scope text NOT NULL,
    project text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone
);
CREATE SEQUENCE public.tokens_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.tokens_id_seq OWNED BY public.tokens.id;
CREATE TABLE public.turns (
    project_id integer NOT NULL,
    served_at timestamp with time zone NOT NULL
);
CREATE TABLE public.uploads (
    id bigint NOT NULL,
    suite_id integer NOT NULL,
    sha text NOT NULL COLLATE pg_catalog."C",
    shard smallint NOT NULL,
    shards smallint NOT NULL,
    digest bytea NOT NULL,
    actor text NOT NULL,
    body bytea,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE SEQUENCE public.uploads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.uploads_id_seq OWNED BY public.uploads.id;
CREATE TABLE public.workers (
    name text NOT NULL,
    slots integer NOT NULL,
    environment text NOT NULL,
    project text,
    labels text[] NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY public.coverage_points ALTER COLUMN id SET DEFAULT nextval('public.coverage_points_id_seq'::regclass);
ALTER TABLE ONLY public.deliveries ALTER COLUMN id SET DEFAULT nextval('public.deliveries_id_seq'::regclass);
ALTER TABLE ONLY public.gates ALTER COLUMN id SET DEFAULT nextval('public.gates_id_seq'::regclass);
ALTER TABLE ONLY public.inquiries ALTER COLUMN id SET DEFAULT nextval('public.inquiries_id_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN id SET DEFAULT nextval('public.jobs_id_seq'::regclass);
ALTER TABLE ONLY public.projects ALTER COLUMN id SET DEFAULT nextval('public.projects_id_seq'::regclass);
ALTER TABLE ONLY public.ranges ALTER COLUMN id SET DEFAULT nextval('public.ranges_id_seq'::regclass);
ALTER TABLE ONLY public.regression_events ALTER COLUMN id SET DEFAULT nextval('public.regression_events_id_seq'::regclass);
ALTER TABLE ONLY public.regressions ALTER COLUMN id SET DEFAULT nextval('public.regressions_id_seq'::regclass);
ALTER TABLE ONLY public.requests ALTER COLUMN id SET DEFAULT nextval('public.requests_id_seq'::regclass);
ALTER TABLE ONLY public.runs ALTER COLUMN id SET DEFAULT nextval('public.runs_id_seq'::regclass);
ALTER TABLE ONLY public.setups ALTER COLUMN id SET DEFAULT nextval('public.setups_id_seq'::regclass);
ALTER TABLE ONLY public.states ALTER COLUMN id SET DEFAULT nextval('public.states_id_seq'::regclass);
ALTER TABLE ONLY public.suites ALTER COLUMN id SET DEFAULT nextval('public.suites_id_seq'::regclass);
ALTER TABLE ONLY public.tokens ALTER COLUMN id SET DEFAULT nextval('public.tokens_id_seq'::regclass);
ALTER TABLE ONLY public.uploads ALTER COLUMN id SET DEFAULT nextval('public.uploads_id_seq'::regclass);
INSERT INTO public._sqlx_migrations VALUES (1, 'initial', '2026-12-30 09:09:01.945487+00', true, '\x8677bedb162081c5e1ee5dcfbb9d0c1b1f19d6d76fb2e70e01f2864c1d2be3da1aaa2cb6feba20e417992fa5468550ef', 67170864);
INSERT INTO public._sqlx_migrations VALUES (2, 'gates', '2026-12-30 09:09:02.013554+00', true, '\x4ada374a762898a0627bd6b6f4955ddfa9aeacbfb6666fd394c8d20a4d2aae897e5ae46f49a0ed6ff60e61441b6998bf', 10414669);
INSERT INTO public._sqlx_migrations VALUES (3, 'forges', '2026-12-30 09:09:02.024425+00', true, '\xeed97102d27a7f4191b429b1373fee74ba364b0749ed896f661e4beab1ac09fcfc9bfb95494e848c9e815d591e36c824', 13446814);
INSERT INTO public._sqlx_migrations VALUES (4, 'losses', '2026-12-30 09:09:02.038339+00', true, '\x7664ce1999bb4b99588e63201dc29d75e68b32a128f83f65ce36916b75d76be147541540fbade6ea5505bd304cafeb55', 904215);
INSERT INTO public._sqlx_migrations VALUES (5, 'coverage and inquiries', '2026-12-30 09:09:02.039567+00', true, '\x41b034eac08c390d2434dc8669f5c13fce4d64c8e973573cca5eacce8c30946a12b8d42fa1fe9e5b978170fc156f3e48', 12774814);
INSERT INTO public.cases VALUES (1, 0, 2, 0, '\x74b606341fc4261e0c462f9a2a43d18f', 'encode', '', 'add r1', '', 'add', 'cases.tsv', 'addr1 01');
INSERT INTO public.cases VALUES (1, 1, 3, 0, '\xba852cb724eb16b9e59873ad29b05803', 'encode', '', 'sub r1', '', 'sub', 'cases.tsv', 'subr1 02');
INSERT INTO public.cases VALUES (1, 2, 4, 0, '\x32f51024e2ad13d2c91d4b93b75dc9c8', 'encode', '', 'mul r1', '', 'mul', 'cases.tsv', 'mulr1 03');
INSERT INTO public.cases VALUES (1, 3, 5, 0, '\xa71b39186503130875365053b105e497', 'encode', '', 'xor r1', '', 'xor', 'cases.tsv', 'xorr1 04');
INSERT INTO public.cases VALUES (1, 4, 6, 6, '\xe51c7146c948b169683574239e4689db', 'encode', '', 'add r2', '', 'add', 'cases.tsv', 'addr2 01');
INSERT INTO public.cases VALUES (3, 0, 2, 6, '\xf6a3c944b24d0cb09956ac3d4a06e1b8', 'encode', '', 'neg r1', '', 'neg', 'inquiry.csv', 'negr1 (notgiven)');
INSERT INTO public.cases VALUES (4, 0, 2, 5, '\xf6a3c944b24d0cb09956ac3d4a06e1b8', 'encode', '', 'neg r1', '', 'neg', 'inquiry.csv', 'negr1 05');
INSERT INTO public.change_lists VALUES (1, 0, '{add,mul,sub,xor}', '{2,2,2,2}', '{1,1,1,1}');
INSERT INTO public.change_lists VALUES (1, 1, '{add}', '{0}', '{1}');
INSERT INTO public.change_lists VALUES (1, 3, '{sub}', '{0}', '{1}');
INSERT INTO public.change_lists VALUES (1, 4, '{add}', '{1}', '{1}');
INSERT INTO public.change_lists VALUES (2, 3, '{sub}', '{0}', '{1}');
INSERT INTO public.change_lists VALUES (2, 4, '{add}', '{1}', '{2}');
INSERT INTO public.change_lists VALUES (2, 0, '{add,mul,sub,xor}', '{2,2,2,2}', '{2,1,1,1}');
INSERT INTO public.change_lists VALUES (2, 1, '{add}', '{0}', '{2}');
INSERT INTO public.change_lists VALUES (2, 7, '{xor}', '{0}', '{1}');
INSERT INTO public.commits VALUES (1, 0, 'b179fdcbd022fca4286cda83d636e522d5eb589d', '{}', 'Test', '2026-01-01 00:00:00+00', 'start');
INSERT INTO public.commits VALUES (1, 1, 'a3ec832c93604c47307b86dd7d3d9d47258dcb5e', '{0}', 'Test', '2026-01-01 00:00:00+00', 'breaks-add');
INSERT INTO public.commits VALUES (1, 2, '759ed78f1b61cb22ab108714b19766e2cbf8c341', '{1}', 'Test', '2026-01-01 00:00:00+00', 'idle');
INSERT INTO public.commits VALUES (1, 3, '4a356fac8957c1ddeb7042d9973436484d65ed48', '{2}', 'Test', '2026-01-01 00:00:00+00', 'breaks-sub');
INSERT INTO public.commits VALUES (1, 4, 'c23fbde5f102d75510a971feafb11e5362b0de74', '{3}', 'Test', '2026-01-01 00:00:00+00', 'fixes-add');
INSERT INTO public.commits VALUES (1, 5, '0148bdba89d8fa136545a63855ec53fe22a71ff9', '{4}', 'Test', '2026-01-01 00:00:00+00', 'breaks-neg');
INSERT INTO public.commits VALUES (1, 6, '38d51ce89e5057080317f991668615bb7626af56', '{5}', 'Test', '2026-01-01 00:00:00+00', 'released');
INSERT INTO public.commits VALUES (1, 7, 'dc88978ecec283dab6be41b057de6c214a0e2c5a', '{6}', 'Test', '2026-01-01 00:00:00+00', 'request');
INSERT INTO public.corpora VALUES ('472f2e937a2fc9ef5c26ccaad521b50c', '\x28b52ffd005834030052840f1690b53a086b3c7fcc971f66663ab5764b54c84c83450b789a0140a1780c4d7a4775d1964a2d7eb9402aec9bd9d6fd0d6a906d90c939c8b6c971177c7d890f00fac00f9c068b30681a88de72b51350001c80cb084c20aa26c0e2978d8060008937812e010000');
INSERT INTO public.corpora VALUES ('e232dd88378b13e1ddb97aae177bd2ec', '\x28b52ffd005854030052840f1690b53a086b3c7fcc971f66663a516932a9d6b984730ba9cd00a0503c8699def1b89c66945afc728154d8d798b6ee2f3391ad83892ab26d72dc055f5f221100f0c00f4e884500ec2d350cdc03ed6d11c40928031ec065042610551360f1cb46403080c49b4017010000');
INSERT INTO public.corpora VALUES ('c6cbf5eff5475f2e58669e4a335fef6d', '\x28b52ffd00582d0300b284101790b53a40db96521531720b7677badaccb464e65d9b9104c5461b2da839d272315ba9349dd19bd82b8c066cda184db66d38423f714ece41ff4fdc1ac153d5024b050c0005c10feedc1bea9d8002e0005c46600251350116bf6c04040348ac09d001');
INSERT INTO public.corpora VALUES ('2eb853d1993af3426b479e8d0db12cf7', '\x28b52ffd00582d0300d284101690a73a40db16a38a60fd6b660e3d8127564ddeb59949c3469f1b5d940cd2f2305ba9349dd19bd80b184dd834219a6c1b021cf49773610cfa7fe156303c55adb0540c0003c10fe2ec1baa9c8032e0015c46600251350116bf6c04040348ac09d001');
INSERT INTO public.coverage VALUES (1, 'af5570f5a1810b7af78caf4bc70a660f', '', 'a406f261d1c403e4faadefbf0568f9f8', '{"flags": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 0}, "forms": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}, "opcodes": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}}', '\x28b52ffd00583d0300b244101790456dd857e5db699200f9a725a0da9dd80c9011fe6309c42a53ac24570a36ad1a1670934a85a322759ff1c72a36fbfc7494ed9c5f9e36231e9f8f8a103560080e004109400604d2049c006440204dc00920430ee60088c722081e02262ac27a2931c7');
INSERT INTO public.coverage_points VALUES (1, 1, 'af5570f5a1810b7af78caf4bc70a660f', 0, '{"flags": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 0}, "forms": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}, "opcodes": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}}', '2026-12-30 09:09:03.381745+00');
INSERT INTO public.coverage_points VALUES (2, 1, 'e3b0c44298fc1c149afbf4c8996fb924', 0, '{"flags": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 0}, "forms": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}, "opcodes": {"covered": 0, "no_case": 0, "decode_only": 0, "encode_only": 4}}', '2026-12-30 09:09:03.385645+00');
INSERT INTO public.deliveries VALUES (1, 1, NULL, 'slack', 'culprit/4a356fac8957c1ddeb7042d9973436484d65ed48/', '{"to": null, "kind": "culprit", "commit": "4a356fac8957c1ddeb7042d9973436484d65ed48"}', 1, 'sent', 1, '2026-12-30 09:09:08.911572+00', NULL, '3867c273-0182-4570-93e1-67447a567151', true, NULL, '2026-12-30 09:09:08.911572+00');
INSERT INTO public.delivery_pauses VALUES ('TOY_SLACK', '2026-12-30 09:09:09.909799+00');
INSERT INTO public.first_heads VALUES (1, 'main', 0);
INSERT INTO public.first_heads VALUES (3, 'main', 6);
INSERT INTO public.first_heads VALUES (4, 'main', 6);
INSERT INTO public.gates VALUES (1, 1, NULL, 7, 7, 6, 'maintainer', '{"url": null, "base": "38d51ce89e5057080317f991668615bb7626af56", "state": "pass", "broken": [], "commit": "dc88978ecec283dab6be41b057de6c214a0e2c5a", "counts": {"broke": 0, "cases": 5, "fixed": 0, "flaky": 0, "known": 1, "intended": 1, "added_failing": 0, "expectation_changed": 0}, "reason": "", "opcodes": [], "inherited_from": null}', '{"1": [58, 48, 0, 0, 0, 0, 0, 0]}', '{"1": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0]}', 'maintainer', false, '2026-12-30 09:09:22.388813+00', '2026-12-30 09:09:22.708929+00');
INSERT INTO public.inquiries VALUES (1, 1, 'encoder', 'maintainer', 'encode', '[{"input": "neg r1", "answer": "05", "variant": ""}]', '{0,1,2,3,4,5,6}', 3, true, 4, 5, false, '{}', '2026-12-30 09:09:17.260106+00');
INSERT INTO public.logs VALUES (1, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (2, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (5, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (8, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (11, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (14, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (17, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (18, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (19, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (24, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (25, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (26, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (31, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (39, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (40, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (43, '$ cat ops/* >built
', '');
INSERT INTO public.logs VALUES (46, '$ cat ops/* >built
', '');
INSERT INTO public.origins VALUES (1, 'main', 0);
INSERT INTO public.origins VALUES (2, 'main', 6);
INSERT INTO public.outcome_packs VALUES (1, 0, '\x5b7b2263223a302c2269223a302c2273223a2270617373222c2265223a223031227d5d');
INSERT INTO public.outcome_packs VALUES (1, 1, '\x5b7b2263223a312c2269223a302c2273223a2270617373222c2265223a223032227d5d');
INSERT INTO public.outcome_packs VALUES (1, 2, '\x5b7b2263223a322c2269223a302c2273223a2270617373222c2265223a223033227d5d');
INSERT INTO public.outcome_packs VALUES (1, 3, '\x5b7b2263223a332c2269223a302c2273223a2270617373222c2265223a223034227d5d');
INSERT INTO public.outcome_packs VALUES (1, 1, '\x5b7b2263223a312c2269223a312c2273223a226661696c222c2264223a226f746865722d6279746573222c226f223a223132227d5d');
INSERT INTO public.outcome_packs VALUES (1, 0, '\x5b7b2263223a302c2269223a312c2273223a226661696c222c2264223a226f746865722d6279746573222c226f223a223131227d5d');
INSERT INTO public.outcome_packs VALUES (1, 4, '\x5b7b2263223a342c2269223a302c2273223a2270617373222c2265223a223031227d5d');
INSERT INTO public.outcome_packs VALUES (1, 4, '\x5b7b2263223a342c2269223a312c2273223a226661696c222c2264223a226f746865722d6279746573222c226f223a223131227d5d');
INSERT INTO public.outcome_packs VALUES (3, 0, '\x5b7b2263223a302c2269223a302c2273223a226661696c222c2264223a226f746865722d6279746573222c2265223a22286e6f7420676976656e29222c226f223a223135227d5d');
INSERT INTO public.outcome_packs VALUES (3, 0, '\x5b7b2263223a302c2269223a312c2273223a226661696c222c2264223a226f746865722d6279746573222c226f223a223035227d5d');
INSERT INTO public.outcome_packs VALUES (4, 0, '\x5b7b2263223a302c2269223a302c2273223a226661696c222c2264223a226f746865722d6279746573222c2265223a223035222c226f223a223135227d5d');
INSERT INTO public.outcome_packs VALUES (1, 3, '\x5b7b2263223a332c2269223a312c2273223a226661696c222c2264223a226f746865722d6279746573222c226f223a223134227d5d');
INSERT INTO public.outcome_packs VALUES (4, 0, '\x5b7b2263223a302c2269223a312c2273223a2270617373227d5d');
INSERT INTO public.projects VALUES (1, 'toy', '', 57, 57, '2026-12-30 09:09:32.921944+00', NULL);
INSERT INTO public.proposals VALUES (1, 7);
INSERT INTO public.refs VALUES (1, 'main', false, 6, 1);
INSERT INTO public.regression_events VALUES (1, 1, 'opwatch', 'opened', '', '2026-12-30 09:09:07.595021+00');
INSERT INTO public.regression_events VALUES (2, 2, 'opwatch', 'split', 'from #1', '2026-12-30 09:09:07.968316+00');
INSERT INTO public.regression_events VALUES (3, 1, 'opwatch', 'split', 'some cases went to #2', '2026-12-30 09:09:07.968316+00');
INSERT INTO public.regression_events VALUES (4, 2, 'opwatch', 'opened', '', '2026-12-30 09:09:07.968316+00');
INSERT INTO public.regression_events VALUES (5, 1, 'opwatch', 'broken by', 'a3ec832', '2026-12-30 09:09:08.24859+00');
INSERT INTO public.regression_events VALUES (6, 2, 'opwatch', 'broken by', '4a356fa', '2026-12-30 09:09:08.682872+00');
INSERT INTO public.regression_events VALUES (7, 1, 'opwatch', 'fixed by', 'c23fbde', '2026-12-30 09:09:09.121654+00');
INSERT INTO public.regression_events VALUES (8, 2, 'maintainer', 'marked', 'acknowledged', '2026-12-30 09:09:12.20557+00');
INSERT INTO public.regression_events VALUES (9, 2, 'maintainer', 'linked', '#77', '2026-12-30 09:09:12.20557+00');
INSERT INTO public.regression_events VALUES (10, 2, 'maintainer', 'commented', 'Looking.', '2026-12-30 09:09:12.20557+00');
INSERT INTO public.regression_events VALUES (11, 3, 'opwatch', 'opened', '', '2026-12-30 09:09:23.088482+00');
INSERT INTO public.regression_events VALUES (12, 3, 'opwatch', 'broken by', '0148bdb', '2026-12-30 09:09:23.088482+00');
INSERT INTO public.regression_parts VALUES (2, 2, 2, 3, '\x3a3000000100000000000000100000000100', '\x3a3000000100000000000000100000000100');
INSERT INTO public.regression_parts VALUES (1, 2, 0, 1, '\x3a30000001000000000001001000000000000400', '\x3a30000000000000');
INSERT INTO public.regression_parts VALUES (3, 4, 4, 5, '\x3a3000000100000000000000100000000000', '\x3a3000000100000000000000100000000000');
INSERT INTO public.regressions VALUES (2, 1, 'open', 'found', 4, '{3}', 1, '{sub}', '{main}', '{}', NULL, '[{"cases": 1, "example": {"id": 1, "file": "cases.tsv", "kind": "encode", "line": 3, "flaky": false, "input": "sub r1", "suite": "encoder", "before": null, "change": null, "fields": null, "opcode": "sub", "context": "", "outcome": {"status": "fail", "expected": "02", "observed": "12", "difference": "other-bytes"}, "variant": "", "wrong_bits": "10"}, "opcodes": ["sub"], "difference": "other-bytes", "wrong_bits": "10"}]', 'cdaf0ecca1fa80cc17bfaca51195444f', 1, NULL, NULL, NULL, 'acknowledged', '#77', '2026-12-30 09:09:07.968316+00', '2026-12-30 09:09:12.812769+00');
INSERT INTO public.regressions VALUES (1, 1, 'fixed', 'found', 4, '{1}', 2, '{add}', '{}', '{4}', 'found', '[{"cases": 2, "example": {"id": 0, "file": "cases.tsv", "kind": "encode", "line": 2, "flaky": false, "input": "add r1", "suite": "encoder", "before": null, "change": null, "fields": null, "opcode": "add", "context": "", "outcome": {"status": "fail", "expected": "01", "observed": "11", "difference": "other-bytes"}, "variant": "", "wrong_bits": "10"}, "opcodes": ["add"], "difference": "other-bytes", "wrong_bits": "10"}]', 'c3ac8c936bf5abcfe92faa9d70a93a38', NULL, NULL, NULL, NULL, 'new', NULL, '2026-12-30 09:09:07.595021+00', '2026-12-30 09:09:13.858703+00');
INSERT INTO public.regressions VALUES (3, 1, 'open', 'found', 4, '{5}', 1, '{neg}', '{main}', '{}', NULL, '[{"cases": 1, "example": {"id": 0, "file": "inquiry.csv", "kind": "encode", "line": 2, "flaky": false, "input": "neg r1", "suite": "inquiry:1", "before": null, "change": null, "fields": null, "opcode": "neg", "context": "", "outcome": {"status": "fail", "expected": "05", "observed": "15", "difference": "other-bytes"}, "variant": "", "wrong_bits": "10"}, "opcodes": ["neg"], "difference": "other-bytes", "wrong_bits": "10"}]', '596fcd826bfb53fe0236149c073651a1', NULL, NULL, NULL, NULL, 'new', NULL, '2026-12-30 09:09:23.088482+00', '2026-12-30 09:09:23.088482+00');
INSERT INTO public.results VALUES (1, 0, 1, '{1}', NULL, '[] 0', '\x28b52ffd00589d00004800000000010100000003003f3900086c382d', 4, 0, 0, 4);
INSERT INTO public.results VALUES (1, 1, 4, '{4}', 0, '[Some(1)] 0', '\x28b52ffd0058610000000000000100000022000100', 3, 1, 0, 1);
INSERT INTO public.results VALUES (1, 2, 4, '{4}', 1, '[Some(4)] 0', '\x28b52ffd2000010000', 3, 1, 0, 0);
INSERT INTO public.results VALUES (1, 3, 3, '{3}', 2, '[Some(4)] 0', '\x28b52ffd0058610000010000000100000022000100', 2, 2, 0, 1);
INSERT INTO public.results VALUES (1, 4, 5, '{5}', 3, '[Some(3)] 0', '\x28b52ffd0058610000000000002200010001000000', 3, 1, 0, 2);
INSERT INTO public.results VALUES (1, 6, 2, '{2}', 4, '[Some(5)] 0', '\x28b52ffd2000010000', 3, 1, 0, 0);
INSERT INTO public.results VALUES (2, 3, 7, '{7}', 2, '[Some(8)] 0', '\x28b52ffd0058610000010000000100000022000100', 2, 3, 0, 1);
INSERT INTO public.results VALUES (2, 4, 9, '{9}', 3, '[Some(7)] 0', '\x28b52ffd0058c10000000000000400000022000100220001000100000001000000', 4, 1, 0, 2);
INSERT INTO public.results VALUES (2, 0, 10, '{10}', NULL, '[] 0', '\x28b52ffd00589d00004800000000010100000003004721006870e7b4', 5, 0, 0, 4);
INSERT INTO public.results VALUES (2, 1, 11, '{11}', 0, '[Some(10)] 0', '\x28b52ffd0058c10000000000000400000001000000010000002200010022000100', 3, 2, 0, 1);
INSERT INTO public.results VALUES (2, 2, 8, '{8}', 1, '[Some(11)] 0', '\x28b52ffd2000010000', 3, 2, 0, 0);
INSERT INTO public.results VALUES (2, 5, 9, '{9}', 4, '[Some(9)] 0', '\x28b52ffd2000010000', 4, 1, 0, 0);
INSERT INTO public.results VALUES (2, 6, 6, '{6}', 5, '[Some(9)] 0', '\x28b52ffd2000010000', 4, 1, 0, 0);
INSERT INTO public.results VALUES (2, 7, 15, '{15}', 6, '[Some(6)] 0', '\x28b52ffd0058610000030000000100000022000100', 3, 2, 0, 1);
INSERT INTO public.results VALUES (4, 4, 16, '{16}', NULL, '[] 0', '\x28b52ffd0058610000000000000000000001000100', 1, 0, 0, 0);
INSERT INTO public.results VALUES (4, 5, 14, '{14}', 4, '[Some(16)] 0', '\x28b52ffd0058610000000000000100010022000000', 0, 1, 0, 0);
INSERT INTO public.results VALUES (4, 6, 14, '{14}', 5, '[Some(14)] 0', '\x28b52ffd2000010000', 0, 1, 0, 0);
INSERT INTO public.runs VALUES (1, 1, 0, '{"do": "run"}', 0, 1, 'done', '', 1, NULL, true, true, 0.13304062, 'worker', '522b9ac5a57ad954b2b040c18dfc3c11', '2026-12-30 09:09:02.566474+00');
INSERT INTO public.runs VALUES (2, 1, 6, '{"do": "run"}', 0, 1, 'done', '', 2, NULL, true, true, 0.09699751, 'worker', '7f722d2b2cc98271223cb423d9182eee', '2026-12-30 09:09:07.440557+00');
INSERT INTO public.runs VALUES (3, 1, 6, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 4, "commit": 6, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.040962514, 'worker', 'a3216c47ad5112ce97622f4047d715fa', '2026-12-30 09:09:07.514226+00');
INSERT INTO public.runs VALUES (4, 1, 0, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 4, "commit": 0, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.041325945, 'worker', '2fc7a7d5e75fe89ff5df85aa99db1a5b', '2026-12-30 09:09:07.587676+00');
INSERT INTO public.runs VALUES (5, 1, 3, '{"do": "run"}', 0, 1, 'done', '', 3, NULL, true, true, 0.079643056, 'worker', '0c997befc22a67c60ed894868502ea11', '2026-12-30 09:09:07.701555+00');
INSERT INTO public.runs VALUES (6, 1, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 4, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.045598432, 'worker', 'e4193d7f070314e71432565ee97ef709', '2026-12-30 09:09:07.779413+00');
INSERT INTO public.runs VALUES (7, 1, 0, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 4, "commit": 0, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.04581329, 'worker', '376a916f36176e3bf34142ecb5eb973c', '2026-12-30 09:09:07.850162+00');
INSERT INTO public.runs VALUES (8, 1, 1, '{"do": "run"}', 0, 1, 'done', '', 4, NULL, true, true, 0.082620636, 'worker', 'c868f549f2f23852208d1c416936e928', '2026-12-30 09:09:07.958892+00');
INSERT INTO public.runs VALUES (9, 1, 1, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 19, "commit": 1, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.117695205, 'worker', 'de529107d30622c5360713c23d8264c5', '2026-12-30 09:09:08.119566+00');
INSERT INTO public.runs VALUES (10, 1, 0, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 15}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 15, "commit": 0, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.09788449, 'worker', 'f179c81cf5c2277e29935d4ba4f8eb08', '2026-12-30 09:09:08.242393+00');
INSERT INTO public.runs VALUES (11, 1, 2, '{"do": "run"}', 0, 1, 'done', '', 4, NULL, true, true, 0.08876677, 'worker', '903aeed3961e4e802bb4dfc940356ec9', '2026-12-30 09:09:08.358979+00');
INSERT INTO public.runs VALUES (12, 1, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 19, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.13278629, 'worker', 'b8cf5198b8c27a81acdb8fbfa27639e4', '2026-12-30 09:09:08.526655+00');
INSERT INTO public.runs VALUES (14, 1, 4, '{"do": "run"}', 0, 1, 'done', '', 5, NULL, true, true, 0.0940829, 'worker', 'e3a04d2d24cf4134d473a972123d1543', '2026-12-30 09:09:08.808875+00');
INSERT INTO public.runs VALUES (13, 1, 2, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 19, "commit": 2, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.12292083, 'worker', 'bab2d16c42f5f6adb4954636fabba7d2', '2026-12-30 09:09:08.671927+00');
INSERT INTO public.runs VALUES (15, 1, 4, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 19, "commit": 4, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.14208601, 'worker', '6a93d6c0333afeda68cd2e25276c9dc0', '2026-12-30 09:09:08.990137+00');
INSERT INTO public.runs VALUES (16, 1, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 15}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 15, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.09782118, 'worker', '2f521b9288249fb58f3d4ecd79ba2c1d', '2026-12-30 09:09:09.113855+00');
INSERT INTO public.runs VALUES (19, 2, 2, '{"do": "run"}', 0, 1, 'done', '', 8, NULL, true, false, 0.036770754, 'worker', 'aed73cf5216ced008561c779d966e2df', '2026-12-30 09:09:12.510969+00');
INSERT INTO public.runs VALUES (21, 2, 2, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 19, "commit": 2, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.12220273, 'worker', 'ecf2ae660f7f243efe417da035eae045', '2026-12-30 09:09:12.807956+00');
INSERT INTO public.runs VALUES (23, 2, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 4, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.04895071, 'worker', '5dba671d96e4b3927d9c4c0fa56f150f', '2026-12-30 09:09:12.957404+00');
INSERT INTO public.runs VALUES (26, 2, 1, '{"do": "run"}', 0, 1, 'done', '', 11, NULL, true, false, 0.038718812, 'worker', '5f510ffedb0b3bc6ebe50d50b0254292', '2026-12-30 09:09:13.147985+00');
INSERT INTO public.runs VALUES (27, 2, 1, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 19, "commit": 1, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.15719578, 'worker', 'a68c3eeaf049386deb38700574f9e16e', '2026-12-30 09:09:13.333559+00');
INSERT INTO public.runs VALUES (31, 2, 5, '{"do": "run"}', 0, 1, 'done', '', 9, NULL, true, true, 0.08864666, 'worker', '79fb9b378a401ab9317ac8a32ccc8231', '2026-12-30 09:09:13.967283+00');
INSERT INTO public.runs VALUES (34, 3, 4, '{"do": "run"}', 0, 1, 'done', '', 13, NULL, true, false, 0.028446492, 'worker', '3b2ba175ef0658daf688450fd3f82657', '2026-12-30 09:09:17.428438+00');
INSERT INTO public.runs VALUES (37, 3, 1, '{"do": "run"}', 0, 1, 'done', '', 13, NULL, true, false, 0.029497553, 'worker', 'ac70a578d792a62044a8ab2fb1912165', '2026-12-30 09:09:17.584779+00');
INSERT INTO public.runs VALUES (39, 4, 5, '{"do": "run"}', 0, 1, 'done', '', 14, NULL, true, false, 0.03610385, 'worker', 'e8ff32c27799c7b16f0d391f9e820e7b', '2026-12-30 09:09:22.382459+00');
INSERT INTO public.runs VALUES (42, 2, 6, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0], "mixed": {}, "times": 4, "commit": 6, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.04597574, 'worker', 'd4cf42034a667b30a09fbb5bd4351c32', '2026-12-30 09:09:22.701689+00');
INSERT INTO public.runs VALUES (17, 2, 6, '{"do": "run"}', 0, 1, 'done', '', 6, NULL, true, false, 0.036504533, 'worker', '48c2be667701ba522c63d7a0f9340032', '2026-12-30 09:09:12.384429+00');
INSERT INTO public.runs VALUES (20, 2, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "mixed": {}, "times": 19, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 1, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.12087068, 'worker', 'c5834f349a143d12951dc7b00ea1af4c', '2026-12-30 09:09:12.661942+00');
INSERT INTO public.runs VALUES (25, 2, 0, '{"do": "run"}', 0, 1, 'done', '', 10, NULL, true, false, 0.0333366, 'worker', 'f290f437e9b7f16cd40cfc21f185646c', '2026-12-30 09:09:13.080318+00');
INSERT INTO public.runs VALUES (28, 2, 0, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 19, "commit": 0, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.1653463, 'worker', '12d91e12e693ace749b529954d6c8d53', '2026-12-30 09:09:13.523901+00');
INSERT INTO public.runs VALUES (32, 3, 6, '{"do": "run"}', 0, 1, 'done', '', 12, NULL, true, false, 0.033879194, 'worker', 'd998a2fd1c151fd2255a25a461799fee', '2026-12-30 09:09:17.317835+00');
INSERT INTO public.runs VALUES (33, 3, 5, '{"do": "run"}', 0, 1, 'done', '', 12, NULL, true, false, 0.028688867, 'worker', 'e6d968d728c39951ef2bd358d6bb40e6', '2026-12-30 09:09:17.377365+00');
INSERT INTO public.runs VALUES (35, 3, 3, '{"do": "run"}', 0, 1, 'done', '', 13, NULL, true, false, 0.028746303, 'worker', '1dc4cdfd495293e281ee12a842c46c29', '2026-12-30 09:09:17.484907+00');
INSERT INTO public.runs VALUES (38, 3, 0, '{"do": "run"}', 0, 1, 'done', '', 13, NULL, true, false, 0.02889982, 'worker', 'ce97c4d8bcf892d424cdfef430a817d6', '2026-12-30 09:09:17.635033+00');
INSERT INTO public.runs VALUES (44, 4, 5, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 19, "commit": 5, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.1342302, 'worker', '6f0f008f3a60daaad5ee70fad84b062e', '2026-12-30 09:09:22.923539+00');
INSERT INTO public.runs VALUES (18, 2, 3, '{"do": "run"}', 0, 1, 'done', '', 7, NULL, true, false, 0.03444092, 'worker', '12cb81b9719f8084c159792bd7ef5dfe', '2026-12-30 09:09:12.444194+00');
INSERT INTO public.runs VALUES (22, 2, 6, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 4, "commit": 6, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.05190771, 'worker', '5eed5678975d798b0da38c4f60c88740', '2026-12-30 09:09:12.88482+00');
INSERT INTO public.runs VALUES (24, 2, 4, '{"do": "run"}', 0, 1, 'done', '', 9, NULL, true, false, 0.042629585, 'worker', '5b4b668e4085b8214c8a39fbd51dbb62', '2026-12-30 09:09:13.020081+00');
INSERT INTO public.runs VALUES (29, 2, 4, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 19, "commit": 4, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.15049373, 'worker', '8047522c694769a05e8c142a6e7a68fb', '2026-12-30 09:09:13.699517+00');
INSERT INTO public.runs VALUES (30, 2, 3, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "times": 15}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "mixed": {}, "times": 15, "commit": 3, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 16, 0, 0, 0, 0, 0, 4, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.1262279, 'worker', 'ab55909b1f0c15d11b3e6d7b230a6da0', '2026-12-30 09:09:13.852912+00');
INSERT INTO public.runs VALUES (36, 3, 2, '{"do": "run"}', 0, 1, 'done', '', 13, NULL, true, false, 0.028053496, 'worker', '05314df6a62adfcfc1f510d188ab2338', '2026-12-30 09:09:17.533698+00');
INSERT INTO public.runs VALUES (40, 2, 7, '{"do": "run"}', 0, 1, 'done', '', 15, NULL, true, true, 0.10321552, 'worker', '9b228f8b6640c2c5c2d5dcb4c505e786', '2026-12-30 09:09:22.532511+00');
INSERT INTO public.runs VALUES (43, 4, 4, '{"do": "run"}', 0, 1, 'done', '', 16, NULL, true, false, 0.030103728, 'worker', '61c98614b992fa9ffd69848f37cef4b7', '2026-12-30 09:09:22.75954+00');
INSERT INTO public.runs VALUES (45, 4, 4, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "times": 19}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 0, 0], "mixed": {}, "times": 19, "commit": 4, "failed": [58, 48, 0, 0, 0, 0, 0, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.12613964, 'worker', '02efbca8c011c8bcf6dca782b39389bf', '2026-12-30 09:09:23.082398+00');
INSERT INTO public.runs VALUES (41, 2, 7, '{"do": "repeat", "from": null, "cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0], "times": 4}', 0, 1, 'done', '', NULL, '{"cases": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0], "mixed": {}, "times": 4, "commit": 7, "failed": [58, 48, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0], "unsteady": [58, 48, 0, 0, 0, 0, 0, 0]}', true, false, 0.04815748, 'worker', '3466af02a5bdcb5c8973d171fe1ef4c3', '2026-12-30 09:09:22.619659+00');
INSERT INTO public.runs VALUES (46, 4, 6, '{"do": "run"}', 0, 1, 'done', '', 14, NULL, true, false, 0.030220555, 'worker', '19d87b9ae76b428ff78970a6ab707e0d', '2026-12-30 09:09:23.145976+00');
INSERT INTO public.setups VALUES (1, 1, '6e452ab2-9d5f-4721-9ff1-456fc3c40e86', '08700efde1105252fde97dae657e610a', '472f2e937a2fc9ef5c26ccaad521b50c', '', '{"suite": {"kind": "encode", "name": "encoder", "corpus": {"dir": "", "pin": null, "tree": null}, "driver": "lines", "format": "table", "command": "sh asm.sh"}, "corpus": {"from": "archive", "path": "", "digest": "472f2e937a2fc9ef5c26ccaad521b50c"}, "recipe": {"env": {}, "keep": [], "build": "cat ops/* >built", "caches": [], "mounts": [], "network": false, "sandbox": "bubblewrap", "timeout": "2h", "prebuilt": null, "submodules": true, "incremental": false}}', false, '2026-12-30 09:09:02.340931+00');
INSERT INTO public.setups VALUES (2, 1, 'e75dd3a9-0611-4b85-919a-92ae207f6bb3', '08700efde1105252fde97dae657e610a', 'e232dd88378b13e1ddb97aae177bd2ec', '', '{"suite": {"kind": "encode", "name": "encoder", "corpus": {"dir": "", "pin": null, "tree": null}, "driver": "lines", "format": "table", "command": "sh asm.sh"}, "corpus": {"from": "archive", "path": "", "digest": "e232dd88378b13e1ddb97aae177bd2ec"}, "recipe": {"env": {}, "keep": [], "build": "cat ops/* >built", "caches": [], "mounts": [], "network": false, "sandbox": "bubblewrap", "timeout": "2h", "prebuilt": null, "submodules": true, "incremental": false}}', true, '2026-12-30 09:09:12.328965+00');
INSERT INTO public.setups VALUES (3, 3, 'efb1135a-20db-4bb7-bfce-b03d78808d42', '4cecbe74c40f2f2261771e8c54ec8c0c', 'c6cbf5eff5475f2e58669e4a335fef6d', '', '{"suite": {"kind": "encode", "name": "inquiry:of-encoder", "corpus": {"dir": "", "pin": null, "tree": null}, "driver": "lines", "format": "table", "answers": {}, "command": "sh asm.sh"}, "corpus": {"from": "archive", "path": "inquiry.csv", "digest": "c6cbf5eff5475f2e58669e4a335fef6d"}, "recipe": {"env": {}, "keep": [], "build": "cat ops/* >built", "caches": [], "mounts": [], "network": false, "sandbox": "bubblewrap", "timeout": "2h", "prebuilt": null, "submodules": true, "incremental": false}}', false, '2026-12-30 09:09:17.272209+00');
INSERT INTO public.setups VALUES (4, 4, '89cf6cd0-29b6-41ac-bdf3-718217bf9deb', '137d7a6bab0940d7cb760d76e2b7e645', '2eb853d1993af3426b479e8d0db12cf7', '', '{"suite": {"kind": "encode", "name": "inquiry:1", "corpus": {"dir": "", "pin": null, "tree": null}, "driver": "lines", "format": "table", "answers": {}, "command": "sh asm.sh"}, "corpus": {"from": "archive", "path": "inquiry.csv", "digest": "2eb853d1993af3426b479e8d0db12cf7"}, "recipe": {"env": {}, "keep": [], "build": "cat ops/* >built", "caches": [], "mounts": [], "network": false, "sandbox": "bubblewrap", "timeout": "2h", "prebuilt": null, "submodules": true, "incremental": false}}', false, '2026-12-30 09:09:22.332101+00');
INSERT INTO public.states VALUES (1, 1, NULL, 0, 0, '{}', '{}', '\x00000001000000010000000100000001');
INSERT INTO public.states VALUES (2, 1, 1, 1, 1, '{1}', '{65570}', NULL);
INSERT INTO public.states VALUES (3, 1, 1, 1, 2, '{0,1}', '{65570,65570}', NULL);
INSERT INTO public.states VALUES (4, 1, 1, 1, 1, '{0}', '{65570}', NULL);
INSERT INTO public.states VALUES (5, 1, 3, 2, 3, '{0}', '{1}', NULL);
INSERT INTO public.states VALUES (6, 1, NULL, 0, 0, '{}', '{}', '\x0000000100010022000000010000000100000001');
INSERT INTO public.states VALUES (7, 1, 6, 1, 2, '{0,4}', '{65570,65570}', NULL);
INSERT INTO public.states VALUES (8, 1, 7, 2, 3, '{1}', '{1}', NULL);
INSERT INTO public.states VALUES (9, 1, 7, 2, 4, '{0,4}', '{1,1}', NULL);
INSERT INTO public.states VALUES (10, 1, 8, 3, 5, '{0,4}', '{1,1}', NULL);
INSERT INTO public.states VALUES (11, 1, 10, 4, 7, '{0,4}', '{65570,65570}', NULL);
INSERT INTO public.states VALUES (12, 3, NULL, 0, 0, '{}', '{}', '\x00000022');
INSERT INTO public.states VALUES (13, 3, 12, 1, 1, '{0}', '{65570}', NULL);
INSERT INTO public.states VALUES (14, 4, NULL, 0, 0, '{}', '{}', '\x00000022');
INSERT INTO public.states VALUES (15, 1, 6, 1, 1, '{3}', '{65570}', NULL);
INSERT INTO public.states VALUES (16, 4, 14, 1, 1, '{0}', '{65537}', NULL);
INSERT INTO public.suites VALUES (1, 1, 'encoder');
INSERT INTO public.suites VALUES (3, 1, 'inquiry:of-encoder');
INSERT INTO public.suites VALUES (4, 1, 'inquiry:1');
INSERT INTO public.tokens VALUES (1, 'maintainer', '\x8b8ab00805a92197ed0904317f0ac8f0cc30f315f0a27e93d0e9a2d8df7b0276', 'admin', NULL, '2026-12-30 09:09:02.060603+00', NULL);
INSERT INTO public.turns VALUES (1, '2026-12-30 09:09:23.111927+00');
INSERT INTO public.workers VALUES ('worker', 1, '', NULL, '{linux,x86_64}', '2026-12-30 09:09:32.207762+00');
SELECT pg_catalog.setval('public.coverage_points_id_seq', 2, true);
SELECT pg_catalog.setval('public.deliveries_id_seq', 2, true);
SELECT pg_catalog.setval('public.gates_id_seq', 1, true);
SELECT pg_catalog.setval('public.inquiries_id_seq', 1, true);
SELECT pg_catalog.setval('public.jobs_id_seq', 151, true);
SELECT pg_catalog.setval('public.projects_id_seq', 1, true);
SELECT pg_catalog.setval('public.ranges_id_seq', 1, false);
SELECT pg_catalog.setval('public.regression_events_id_seq', 12, true);
SELECT pg_catalog.setval('public.regressions_id_seq', 3, true);
SELECT pg_catalog.setval('public.requests_id_seq', 1, false);
SELECT pg_catalog.setval('public.runs_id_seq', 46, true);
SELECT pg_catalog.setval('public.setups_id_seq', 4, true);
SELECT pg_catalog.setval('public.states_id_seq', 16, true);
SELECT pg_catalog.setval('public.suites_id_seq', 4, true);
SELECT pg_catalog.setval('public.tokens_id_seq', 1, true);
SELECT pg_catalog.setval('public.uploads_id_seq', 1, false);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.cases
    ADD CONSTRAINT cases_pkey PRIMARY KEY (suite_id, id);
ALTER TABLE ONLY public.cases
    ADD CONSTRAINT cases_suite_id_key_key UNIQUE (suite_id, key);
ALTER TABLE ONLY public.change_lists
    ADD CONSTRAINT change_lists_pkey PRIMARY KEY (setup_id, seq);
ALTER TABLE ONLY public.commits
    ADD CONSTRAINT commits_pkey PRIMARY KEY (project_id, seq);
ALTER TABLE ONLY public.commits
    ADD CONSTRAINT commits_project_id_sha_key UNIQUE (project_id, sha);
ALTER TABLE ONLY public.corpora
    ADD CONSTRAINT corpora_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.coverage
    ADD CONSTRAINT coverage_pkey PRIMARY KEY (project_id, key);
ALTER TABLE ONLY public.coverage_points
    ADD CONSTRAINT coverage_points_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_project_id_channel_key_key UNIQUE (project_id, channel, key);
ALTER TABLE ONLY public.delivery_pauses
    ADD CONSTRAINT delivery_pauses_pkey PRIMARY KEY (account);
ALTER TABLE ONLY public.fields
    ADD CONSTRAINT fields_pkey PRIMARY KEY (project_id, key);
ALTER TABLE ONLY public.first_heads
    ADD CONSTRAINT first_heads_pkey PRIMARY KEY (suite_id, branch);
ALTER TABLE ONLY public.flaky_cases
    ADD CONSTRAINT flaky_cases_pkey PRIMARY KEY (setup_id, case_id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inquiries
    ADD CONSTRAINT inquiries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.inventories
    ADD CONSTRAINT inventories_pkey PRIMARY KEY (project_id, source);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_key_shard_key UNIQUE (key, shard);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_lease_key UNIQUE (lease);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.origins
    ADD CONSTRAINT origins_pkey PRIMARY KEY (setup_id, branch);
ALTER TABLE ONLY public.projects
    ADD CONSTRAINT projects_name_key UNIQUE (name);
ALTER TABLE ONLY public.projects
    ADD CONSTRAINT projects_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.proposals
    ADD CONSTRAINT proposals_pkey PRIMARY KEY (project_id, seq);
ALTER TABLE ONLY public.ranges
    ADD CONSTRAINT ranges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.ranges
    ADD CONSTRAINT ranges_project_id_good_bad_key UNIQUE (project_id, good, bad);
ALTER TABLE ONLY public.refs
    ADD CONSTRAINT refs_pkey PRIMARY KEY (project_id, is_tag, name);
ALTER TABLE ONLY public.regression_events
    ADD CONSTRAINT regression_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.regression_parts
    ADD CONSTRAINT regression_parts_pkey PRIMARY KEY (regression_id, setup_id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT regressions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_project_id_topic_key UNIQUE (project_id, topic);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_pkey PRIMARY KEY (setup_id, seq);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_lease_key UNIQUE (lease);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.setups
    ADD CONSTRAINT setups_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.setups
    ADD CONSTRAINT setups_suite_id_config_digest_corpus_digest_environment_key UNIQUE (suite_id, config_digest, corpus_digest, environment);
ALTER TABLE ONLY public.states
    ADD CONSTRAINT states_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.suites
    ADD CONSTRAINT suites_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.suites
    ADD CONSTRAINT suites_project_id_name_key UNIQUE (project_id, name);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_pkey PRIMARY KEY (project_id);
ALTER TABLE ONLY public.uploads
    ADD CONSTRAINT uploads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.uploads
    ADD CONSTRAINT uploads_suite_id_sha_shard_shards_digest_key UNIQUE (suite_id, sha, shard, shards, digest);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (name);
CREATE INDEX change_lists_opcodes_idx ON public.change_lists USING gin (opcodes) WITH (fastupdate=off);
CREATE INDEX coverage_points_project_id_key_id_idx ON public.coverage_points USING btree (project_id, key, id);
CREATE INDEX deliveries_project_id_channel_not_before_idx ON public.deliveries USING btree (project_id, channel, not_before) WHERE (state = 'waiting'::text);
CREATE INDEX deliveries_request_id_idx ON public.deliveries USING btree (request_id);
CREATE INDEX gates_project_id_base_idx ON public.gates USING btree (project_id, base);
CREATE INDEX gates_project_id_idx ON public.gates USING btree (project_id) WHERE due;
CREATE INDEX gates_project_id_tested_idx ON public.gates USING btree (project_id, tested);
CREATE INDEX gates_project_id_topic_id_idx ON public.gates USING btree (project_id, topic, id);
CREATE INDEX inquiries_project_id_id_idx ON public.inquiries USING btree (project_id, id);
CREATE INDEX jobs_project_id_seq_idx ON public.jobs USING btree (project_id, seq);
CREATE INDEX outcome_packs_suite_id_slot_idx ON public.outcome_packs USING btree (suite_id, slot);
CREATE INDEX regression_events_regression_id_idx ON public.regression_events USING btree (regression_id);
CREATE INDEX regressions_project_id_state_idx ON public.regressions USING btree (project_id, state);
CREATE INDEX requests_gate_id_idx ON public.requests USING btree (gate_id);
CREATE INDEX requests_project_id_idx ON public.requests USING btree (project_id) WHERE (followed < version);
CREATE INDEX runs_setup_id_idx ON public.runs USING btree (setup_id) WHERE (ending <> 'done'::text);
CREATE INDEX runs_setup_id_idx1 ON public.runs USING btree (setup_id) WHERE ((task ->> 'do'::text) = 'errand'::text);
CREATE INDEX runs_setup_id_seq_idx ON public.runs USING btree (setup_id, seq);
CREATE UNIQUE INDEX setups_suite_id_idx ON public.setups USING btree (suite_id) WHERE is_current;
CREATE INDEX uploads_suite_id_idx ON public.uploads USING btree (suite_id) WHERE (body IS NOT NULL);
ALTER TABLE ONLY public.commits
    ADD CONSTRAINT commits_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.coverage_points
    ADD CONSTRAINT coverage_points_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.coverage
    ADD CONSTRAINT coverage_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_request_id_fkey FOREIGN KEY (request_id) REFERENCES public.requests(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.fields
    ADD CONSTRAINT fields_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.first_heads
    ADD CONSTRAINT first_heads_suite_id_fkey FOREIGN KEY (suite_id) REFERENCES public.suites(id);
ALTER TABLE ONLY public.flaky_cases
    ADD CONSTRAINT flaky_cases_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.inquiries
    ADD CONSTRAINT inquiries_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.inquiries
    ADD CONSTRAINT inquiries_survey_id_fkey FOREIGN KEY (survey_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.inventories
    ADD CONSTRAINT inventories_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.logs
    ADD CONSTRAINT logs_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.origins
    ADD CONSTRAINT origins_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.proposals
    ADD CONSTRAINT proposals_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.ranges
    ADD CONSTRAINT ranges_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.refs
    ADD CONSTRAINT refs_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.regression_events
    ADD CONSTRAINT regression_events_regression_id_fkey FOREIGN KEY (regression_id) REFERENCES public.regressions(id);
ALTER TABLE ONLY public.regression_parts
    ADD CONSTRAINT regression_parts_regression_id_fkey FOREIGN KEY (regression_id) REFERENCES public.regressions(id);
ALTER TABLE ONLY public.regression_parts
    ADD CONSTRAINT regression_parts_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT regressions_merged_into_fkey FOREIGN KEY (merged_into) REFERENCES public.regressions(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT regressions_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT regressions_related_to_fkey FOREIGN KEY (related_to) REFERENCES public.regressions(id);
ALTER TABLE ONLY public.regressions
    ADD CONSTRAINT regressions_split_from_fkey FOREIGN KEY (split_from) REFERENCES public.regressions(id);
ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.results
    ADD CONSTRAINT results_state_id_fkey FOREIGN KEY (state_id) REFERENCES public.states(id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_setup_id_fkey FOREIGN KEY (setup_id) REFERENCES public.setups(id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_state_id_fkey FOREIGN KEY (state_id) REFERENCES public.states(id);
ALTER TABLE ONLY public.setups
    ADD CONSTRAINT setups_suite_id_fkey FOREIGN KEY (suite_id) REFERENCES public.suites(id);
ALTER TABLE ONLY public.states
    ADD CONSTRAINT states_base_id_fkey FOREIGN KEY (base_id) REFERENCES public.states(id);
ALTER TABLE ONLY public.states
    ADD CONSTRAINT states_suite_id_fkey FOREIGN KEY (suite_id) REFERENCES public.suites(id);
ALTER TABLE ONLY public.suites
    ADD CONSTRAINT suites_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.turns
    ADD CONSTRAINT turns_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.uploads
    ADD CONSTRAINT uploads_suite_id_fkey FOREIGN KEY (suite_id) REFERENCES public.suites(id);
