//! The routes that change nothing, and show nothing from above the ceiling.

use std::fmt::Display;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Console, Problem};
use crate::locked;
use crate::operator::{self, Failure, Filter, Stats};
use crate::store::{Order, Record};

const PAGE: usize = 100;

/// The filters of `audit list`, and the part of the log to look in.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Listing {
    since: Option<String>,
    until: Option<String>,
    conversation: Option<String>,
    verdict: Option<String>,
    label: Option<String>,
    path: Option<String>,
    runtime: Option<String>,
    held: bool,
    events: bool,
    after: i64,
    before: Option<i64>,
}

impl Listing {
    fn filter(&self) -> Result<Filter, Problem> {
        Ok(Filter {
            since_ms: parse("since", &self.since, operator::time)?,
            until_ms: parse("until", &self.until, operator::time)?,
            conversation: self.conversation.clone(),
            verdict: parse("verdict", &self.verdict, operator::fate)?,
            label: parse("label", &self.label, operator::atom)?,
            path: self.path.as_ref().map(Into::into),
            runtime: self.runtime.clone(),
            held: self.held,
        })
    }
}

fn parse<T, E: Display>(
    name: &str,
    text: &Option<String>,
    parser: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, Problem> {
    let parsed = text.as_deref().map(parser).transpose();
    parsed.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("`{name}`: {error}")))
}

/// Newest first. Asking again with `last` as `after` gives what has come since.
pub(super) async fn list(
    State(console): State<Arc<Console>>,
    listing: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    let Query(listing) = listing?;
    let mut query = listing.filter()?.query(Order::NewestFirst);
    let list = move |Console { operator, .. }: &Console| {
        let last = operator.store().last_seq().map_err(Failure::from)?;
        let end = listing.before.map_or(last, |seq| seq.saturating_sub(1));
        query.seq = listing.after.clamp(0, last) + 1..=end;
        let mut entries = operator.list(&query, listing.events, PAGE + 1)?;
        let more = entries.len() > PAGE;
        entries.truncate(PAGE);
        Ok(json!({"entries": entries, "more": more, "last": last}))
    };
    console.ask(list).await.map(Json)
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    Path(name): Path<String>,
) -> Result<Json<Value>, Problem> {
    let show = move |Console { operator, .. }: &Console| {
        let details = operator.show(&name)?;
        let explanation = match &details.record {
            Record::Execution(call) => Some(operator.explain(&call.id)?),
            Record::Event(_) => None,
        };
        Ok(json!({"details": details, "explanation": explanation}))
    };
    console.ask(show).await.map(Json)
}

pub(super) async fn stats(State(console): State<Arc<Console>>) -> Result<Json<Value>, Problem> {
    let stats = |console: &Console| {
        let state = console.operator.store().directory().to_string_lossy();
        console.with_stats(|stats| Ok(json!({"state": state, "stats": stats})))
    };
    console.ask(stats).await.map(Json)
}

pub(super) async fn metrics(
    State(console): State<Arc<Console>>,
) -> Result<impl IntoResponse, Problem> {
    let metrics = |console: &Console| console.with_stats(|stats| console.operator.metrics(stats));
    let kind = (
        header::CONTENT_TYPE,
        "text/plain; version=0.0.4; charset=utf-8",
    );
    Ok(([kind], console.ask(metrics).await?))
}

impl Console {
    fn with_stats<T>(&self, read: impl Fn(&Stats) -> operator::Result<T>) -> Result<T, Problem> {
        let mut stats = locked(&self.stats);
        self.operator.count(&mut stats, &Filter::default())?;
        Ok(read(&stats)?)
    }
}
