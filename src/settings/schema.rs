//! The JSON Schema that gives editors completion and checking.

use serde_json::{Map, Value, json};

use super::keys::{self, Key, Shape};

/// The schema of a user, project or managed settings file.
pub fn schema() -> Value {
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "vfsbox settings",
        "allowComments": true,
        "allowTrailingCommas": true,
        "type": "object",
        "properties": { "sandbox": object(keys::SANDBOX), "serverUrl": of(&keys::SERVER_URL) },
    })
}

fn object(keys: &[Key]) -> Value {
    let properties: Map<_, _> = keys.iter().map(|key| (key.name.into(), of(key))).collect();
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

fn of(key: &Key) -> Value {
    let mut schema = match key.shape {
        Shape::Group(keys) => object(keys),
        Shape::Named(keys) => json!({ "type": "object", "additionalProperties": object(keys) }),
        Shape::Switch(switch) => json!({ "type": "boolean", "default": switch.default_value() }),
        Shape::List(_) | Shape::InjectHosts => {
            json!({ "type": "array", "items": { "type": "string", "minLength": 1 } })
        }
        Shape::Text(_) => json!({ "type": "string" }),
        Shape::Ignored => json!({ "deprecated": true, "doNotSuggest": true }),
    };
    schema["description"] = key.about.into();
    schema
}
