-- What is known of a project's repository on its forge. It is void once the config names another.
CREATE TABLE forge_repositories (
    project_id    integer PRIMARY KEY REFERENCES projects,
    -- The name in the config, and the forge's id, which outlasts a rename.
    name          text NOT NULL,
    forge_id      bigint NOT NULL,
    -- How far the forge's lists have been read: requests by its clock, and GitLab's pipelines by id.
    requests_to   timestamptz,
    pipelines_to  bigint
);

ALTER TABLE deliveries ADD waiting_since timestamptz NOT NULL DEFAULT now();
