//! The OpenAPI document: what the routes say of themselves, and what is true of them all.

use std::sync::{Arc, LazyLock};

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::context::app::App;
use crate::web::links;
use crate::web::middleware::errors::Problem;

pub static DOCUMENT: LazyLock<Value> = LazyLock::new(build);

#[derive(OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Shared;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/openapi.json", get(serve))
}

async fn serve(State(app): State<Arc<App>>) -> Json<Value> {
    let mut document = DOCUMENT.clone();
    document["servers"][0]["url"] = format!("{}{}", links::prefix(&app.config), super::ROOT).into();
    Json(document)
}

/// A part of a path that its route does not describe.
fn path_parameter(name: &str) -> Value {
    let (kind, description) = match name {
        "project" => ("string", "The project's name.".into()),
        "suite" => ("string", "The suite's name.".into()),
        "commit" => {
            ("string", "A commit's id or at least four digits of it, a watched branch, or a watched tag.".into())
        }
        "opcode" => ("string", "Its letter case is ignored where nothing matches exactly.".into()),
        _ => ("integer", format!("The {name}'s id.")),
    };
    json!({ "name": name, "in": "path", "required": true, "description": description, "schema": { "type": kind } })
}

/// The errors of every route, of those that write, of those that take a body, and of those that take a cursor.
const ERRORS: [&[(&str, &str)]; 4] = [
    &[
        ("400", "The path, query or body is malformed."),
        ("401", "A token is needed, unknown or revoked."),
        ("404", "There is no such thing, or its project is private."),
        ("414", "The query is too long."),
        ("503", "The database or the repository does not answer. Try again."),
    ],
    &[
        ("403", "The token lacks the scope or the project, or another site sent the request."),
        ("422", "The request is well formed, but can't be carried out."),
    ],
    &[("413", "The body is too large."), ("415", "The body is not of the type that the route takes.")],
    &[("410", "The list has changed, and the cursor is too old to follow it. Start again with no cursor.")],
];

/// Adds to an operation all that follows from its method and path.
fn complete(operation: &mut Value, group: &str, method: &str, path: &str) {
    let reads = method == "get";
    operation["tags"] = json!([group]);
    if operation["security"].is_null() && !reads {
        operation["security"] = json!([{ "token": [] }]);
    }

    let own = operation["parameters"].as_array().cloned().unwrap_or_default();
    let parts = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let undescribed = parts.filter(|name| !own.iter().any(|known| known["in"] == "path" && known["name"] == *name));
    operation["parameters"] = undescribed.map(path_parameter).chain(own.iter().cloned()).collect();

    let applies =
        [true, !reads, !operation["requestBody"].is_null(), own.iter().any(|known| known["name"] == "cursor")];
    let responses = &mut operation["responses"];
    for (_, response) in entries(responses).filter(|(_, response)| response["$ref"].is_null()) {
        if response["description"].as_str().is_none_or(str::is_empty) {
            response["description"] = "Success.".into();
        }
    }
    for (status, _) in ERRORS.iter().zip(applies).filter(|(_, applies)| *applies).flat_map(|(errors, _)| *errors) {
        if responses[status].is_null() {
            responses[status] = json!({ "$ref": format!("#/components/responses/{status}") });
        }
    }
    if reads {
        let description = "Send it as `If-None-Match` to get 304 while the reply is the same.";
        responses["200"]["headers"]["ETag"] = json!({ "description": description, "schema": { "type": "string" } });
        responses["304"] = json!({ "$ref": "#/components/responses/304" });
    }
}

fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn build() -> Value {
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "opwatch",
            "version": "1",
            "description": "Regressions in assemblers, disassemblers and instruction simulators. \
                            Reading needs a token only for private projects.",
        },
        "servers": [{ "url": super::ROOT }],
        "security": [{}, { "token": [] }],
        "tags": super::groups().iter().map(|(name, _)| json!({ "name": name })).collect::<Value>(),
        "paths": {},
        "components": {
            "securitySchemes": {
                "token": { "type": "http", "scheme": "bearer", "description": "`opwatch token create` makes one." },
            },
            "responses": { "304": { "description": "`If-None-Match` names the reply." } },
            "schemas": json!(Shared::openapi())["components"]["schemas"],
        },
    });
    for (status, description) in ERRORS.concat() {
        let content = json!({ "application/problem+json": { "schema": { "$ref": "#/components/schemas/Problem" } } });
        document["components"]["responses"][status] = json!({ "description": description, "content": content });
    }
    for (group, routes) in super::groups() {
        let mut own = json!(routes.into_openapi());
        for (path, item) in entries(&mut own["paths"]) {
            for (method, operation) in entries(item) {
                complete(operation, group, method, path);
                document["paths"][path][method] = operation.take();
            }
        }
        for (name, schema) in entries(&mut own["components"]["schemas"]) {
            document["components"]["schemas"][name] = schema.take();
        }
    }
    document["components"]["schemas"].sort_all_objects();
    document
}

#[cfg(test)]
mod tests {
    use std::collections::{HashMap, HashSet};

    use super::*;

    #[test]
    fn the_document_matches_its_snapshot() {
        let snapshot = expect_test::expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/openapi.json")];
        snapshot.assert_eq(&format!("{:#}\n", *DOCUMENT));
    }

    #[test]
    fn each_name_in_the_document_stands_for_one_thing() {
        let mut schemas = HashMap::new();
        for (_, routes) in crate::web::api::groups() {
            for (name, schema) in entries(&mut json!(routes.into_openapi())["components"]["schemas"]) {
                let first = schemas.entry(name.clone()).or_insert(schema.clone());
                assert!(first == schema, "two types are named {name}; give one `#[schema(as = …)]`");
            }
        }
        let mut ids = HashSet::new();
        for (_, operation) in entries(&mut DOCUMENT["paths"].clone()).flat_map(|(_, item)| entries(item)) {
            let id = operation["operationId"].to_string();
            assert!(ids.insert(id.clone()), "two handlers are named {id}");
        }
        for rest in DOCUMENT.to_string().split("\"$ref\":\"#").skip(1) {
            let pointer = rest.split('"').next().unwrap();
            assert!(DOCUMENT.pointer(pointer).is_some(), "nothing is at {pointer}");
        }
    }
}
