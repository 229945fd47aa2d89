//! Strict schemas: every property is required, and no other is allowed.

use schemars::{
    JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform,
    transform::Transform,
};
use serde_json::{Value, json};

/// As it is derived, in one piece.
pub(crate) fn plain<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>()
}

pub(crate) fn strict<T: JsonSchema>() -> Result<Value, &'static str> {
    let mut schema = plain::<T>();
    if schema.get("type") != Some(&json!("object")) {
        return Err("must be a struct with named fields, such as `struct Arguments {}`");
    }
    schema.remove("description");
    let (mut is_open, mut has_tuple) = (false, false);
    RecursiveTransform(|schema: &mut Schema| {
        has_tuple |= schema.get("prefixItems").is_some();
        is_open |= !close(schema);
    })
    .transform(&mut schema);
    if is_open {
        return Err("include a map, or a value of any type; use a struct, or a list of structs");
    } else if has_tuple {
        return Err("include a tuple; use a struct with named fields");
    }
    Ok(schema.into())
}

/// Returns false for what a strict schema cannot express.
fn close(schema: &mut Schema) -> bool {
    let Some(fields) = schema.as_object_mut() else { return schema.as_bool() == Some(false) };
    // The service knows none of Rust's formats, such as `uint32`.
    fields.retain(|name, _| !matches!(name.as_str(), "title" | "format" | "default"));
    // It refuses these. A set takes a list with repeats all the same.
    fields.remove("uniqueItems");
    if fields.contains_key("$ref") {
        fields.retain(|name, _| name == "$ref");
    }
    if let Some(choices) = fields.remove("oneOf") {
        fields.insert("anyOf".into(), choices);
    }
    let kind = fields.get("type").unwrap_or(&Value::Null);
    if kind != "object" && !kind.as_array().is_some_and(|kinds| kinds.contains(&json!("object"))) {
        return ["type", "anyOf", "$ref", "enum", "const"]
            .iter()
            .any(|name| fields.contains_key(*name));
    }
    let names =
        fields.entry("properties").or_insert(json!({})).as_object().map(|all| all.keys().cloned());
    let required: Vec<_> = names.into_iter().flatten().collect();
    fields.insert("required".into(), required.into());
    let others = fields.insert("additionalProperties".into(), false.into());
    others.is_none_or(|others| others == false) && !fields.contains_key("patternProperties")
}

#[cfg(test)]
#[allow(dead_code)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[derive(JsonSchema)]
    struct Holds<T> {
        value: T,
    }

    #[test]
    fn optional_and_nested_fields_are_required_and_closed() {
        #[derive(JsonSchema)]
        enum Order {
            /// From the start.
            First,
            Near {
                line: u32,
            },
        }
        #[derive(JsonSchema)]
        struct Search {
            /// What to look for.
            title: String,
            within: Option<Holds<Vec<u8>>>,
            order: Order,
        }
        insta::assert_snapshot!(format!("{:#}", strict::<Search>().unwrap()));
    }

    #[test]
    fn what_cannot_be_strict_is_refused() {
        assert!(strict::<String>().is_err());
        assert!(strict::<Holds<Value>>().is_err());
        assert!(strict::<Holds<HashMap<String, u8>>>().is_err());
        assert!(strict::<Holds<HashMap<u8, u8>>>().is_err());
        assert!(strict::<Holds<Vec<(u8, String)>>>().unwrap_err().contains("tuple"));
    }

    #[test]
    fn keywords_that_the_service_refuses_are_left_out() {
        #[derive(JsonSchema)]
        struct Tree {
            /// A set, under the name of a keyword.
            #[serde(rename = "uniqueItems")]
            tags: std::collections::BTreeSet<String>,
            /// What it hangs from.
            parent: Box<Tree>,
        }
        let fields = &strict::<Tree>().unwrap()["properties"];
        assert_eq!(fields["parent"], json!({"$ref": "#"}));
        assert_eq!(fields["uniqueItems"]["type"], "array");
        assert_eq!(fields["uniqueItems"].get("uniqueItems"), None);
    }
}
