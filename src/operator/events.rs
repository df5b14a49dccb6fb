//! What an event was about, in one line.

use serde_json::Value;

use super::short;
use crate::store::Event;

pub(super) fn summary(event: &Event) -> String {
    let at = |key: &str, pointer: &str| event.details.get(key)?.pointer(pointer);
    let text = |key, pointer| at(key, pointer)?.as_str();
    let named = |noun: &str, name: Option<&str>| Some(format!("{noun} {}", name?));
    let proved = at("proof", "").map(|proof| match proof {
        Value::Null => "not proved".into(),
        _ => "proved".into(),
    });
    let objection = text("refusal", "/message").or(text("trial", "/diagnostics/0/message"));
    let why = event.text("reason").or(objection);
    let parts = [
        named("call", event.text("execution").map(short)),
        named("job", event.text("job").map(short)),
        named("container", event.text("container").map(short)),
        named("runtime", text("trial", "/runtime")),
        proved,
        event.text("path").map(String::from),
        (event.text("limit").zip(at("handles", "")))
            .map(|(limit, handles)| format!("by {limit}, handles: {handles}")),
        named("by", event.text("user")),
        why.map(|why| format!("({why})")),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}
