//! The query parameters that routes share, and holding a query to what its route declares.

use axum::extract::{MatchedPath, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use opwatch_model::Change;
use opwatch_model::findings::regression::State;
use opwatch_model::results::coverage::Level;
use serde_json::Value;
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::{ObjectBuilder, Required, Type};

use super::document::DOCUMENT;
use crate::web::error::{Error, Result};
use crate::web::request::MOST_ITEMS;

fn query(name: &str, description: &str, schema: ObjectBuilder) -> Parameter {
    let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Query).required(Required::False);
    parameter.description(Some(description)).schema(Some(schema)).build()
}

fn string() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::String)
}

fn text(name: &str, description: &str) -> Parameter {
    query(name, description, string())
}

fn needed(name: &str, description: &str) -> Parameter {
    let mut parameter = query(name, description, string().min_length(Some(1)));
    parameter.required = Required::True;
    parameter
}

fn choice<'a>(name: &str, description: &str, values: impl IntoIterator<Item = &'a str>) -> Parameter {
    query(name, description, string().enum_values(Some(values)))
}

fn changes() -> impl Iterator<Item = &'static str> {
    Change::ALL.iter().map(|change| change.name())
}

/// Makes a type for each set of parameters, to be named in a route's `params(…)`.
macro_rules! parameters {
    ($($name:ident = $parameters:expr;)*) => {$(
        pub struct $name;

        impl utoipa::IntoParams for $name {
            fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
                $parameters.into()
            }
        }
    )*};
}

parameters! {
    Audited = [text("suite", "Only this suite."), text("q", "Only the opcodes that contain this.")];
    Paged = [
        query("cursor", "The `next` of the page before.", string().pattern(Some("^[0-9]+$"))),
        query(
            "limit",
            &format!("The most items to give. The default is {}.", super::PAGE),
            ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(1)).maximum(Some(MOST_ITEMS)),
        ),
    ];
    At = [text("at", "A commit, watched branch or watched tag. The default is the first branch.")];
    Reaching = [text("at", "Only what this commit, watched branch or watched tag reaches. The default is all of them.")];
    Columns = [query(
        "columns",
        "The most columns to give. The default is 28.",
        ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(1)).maximum(Some(200)),
    )];
    OfSuite = [text("suite", "Only this suite.")];
    OfVariant = [text("variant", "Only this variant, or all the variants of this target.")];
    OfOpcode = [text("opcode", "Only this opcode.")];
    OfEncoding = [text("opcode", "Only this one of the opcode's `encodings`.")];
    OpcodePart = [text("q", "Only opcodes whose name holds this, in any letter case.")];
    OfChange = [choice("change", "Only this kind of change.", changes())];
    OfState = [choice(
        "state",
        "Only regressions in this state. The default is those that are `open`, `fixed`, `deleted` or `accepted`.",
        State::ALL.iter().map(|state| state.name()).chain(["all"]),
    )];
    OpenOrClosed = [choice("state", "Only the open or the closed ones.", ["open", "closed"])];
    OfDeliveryState = [choice("state", "Only deliveries in this state.", ["waiting", "sent", "failed", "dropped"])];
    Changing = [choice("change", "Only commits that made such a change.", changes().chain(["any"]))];
    WhichOpcodes = [
        text("q", "Only opcodes whose name holds this, in any letter case."),
        choice("status", "`fail` for opcodes with a failing case, or `pass` for those with none.", ["fail", "pass"]),
    ];
    WhichCases = [
        text("flags", "With `form`, only the cases of one of the `groups`."),
        text("form", "See `flags`."),
        choice("status", "Only failing cases.", ["fail"]),
    ];
    OneVariant = [text("variant", "A variant, or `(none)` for the cases that have none.")];
    WhichGaps = [
        text("q", "Only items whose opcode, flag or form holds this, in any letter case."),
        choice("level", "Only items of this level.", Level::ALL.iter().map(|level| level.name())),
        choice("tried", "Only items with these cases.", ["no-case", "encode-only", "decode-only", "round-trip-only"]),
    ];
    Sought = [needed("q", "An opcode, an instruction, bytes, a line of a listing, a commit, part of its subject or author, or `#1`.")];
    TwoCommits = [
        needed("from", "The earlier commit, watched branch or watched tag."),
        needed("to", "The later one."),
    ];
    TwoVariants = [needed("from", "One variant."), needed("to", "Another.")];
}

/// What is wrong with a query, given its route's parameters. An empty value counts as none.
fn fault(parameters: &[Value], query: &str) -> Option<String> {
    let mut parameters = parameters.iter().filter(|parameter| parameter["in"] == "query");
    let names: Vec<&str> = parameters.clone().filter_map(|parameter| parameter["name"].as_str()).collect();
    if let Some((key, _)) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| !names.contains(&&**key)) {
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Some(format!("The query key {key:?} is unknown. This route takes: {known}."));
    }
    parameters.find_map(|parameter| {
        let name = parameter["name"].as_str()?;
        let given = form_urlencoded::parse(query.as_bytes()).find(|(key, value)| key == name && !value.is_empty());
        let Some((_, value)) = given else {
            return (parameter["required"] == true).then(|| format!("The query needs `{name}`."));
        };
        let allowed: Vec<&str> = parameter["schema"]["enum"].as_array()?.iter().filter_map(Value::as_str).collect();
        (!allowed.contains(&&*value))
            .then(|| format!("`{name}` takes one of: {}. It was given {value:?}.", allowed.join(", ")))
    })
}

/// Refuses a misspelt filter, which would otherwise look like a list with nothing in it.
pub async fn check(route: MatchedPath, request: Request, next: Next) -> Result<Response> {
    let path = route.as_str().rsplit(super::ROOT).next().unwrap_or_default();
    let parameters = DOCUMENT["paths"][path][request.method().as_str().to_lowercase()]["parameters"].as_array();
    match fault(parameters.map_or(&[], Vec::as_slice), request.uri().query().unwrap_or_default()) {
        Some(fault) => Err(Error::new(StatusCode::BAD_REQUEST, fault)),
        None => Ok(next.run(request).await),
    }
}
