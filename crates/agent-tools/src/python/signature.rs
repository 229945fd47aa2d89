//! A tool as a Python function: its name, its parameters, and how a model is told of it.

use std::fmt;

use serde_json::Value;

use crate::{Error, tool::AnyTool};

#[derive(Debug)]
pub(super) struct Signature {
    pub(super) name: String,
    description: String,
    parameters: Vec<Field>,
}

#[derive(Debug)]
struct Field {
    name: String,
    schema: Value,
    is_required: bool,
}

impl Signature {
    pub(super) fn of(tool: &dyn AnyTool) -> Result<Self, Error> {
        Ok(Self {
            name: tool.tool_name().replace('-', "_"),
            description: tool.definition()?["description"].as_str().unwrap_or_default().into(),
            parameters: fields(&tool.plain_schema()),
        })
    }

    pub(super) fn parameters(&self) -> Vec<&str> {
        self.parameters.iter().map(|field| field.name.as_str()).collect()
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameter = |Field { name, schema, is_required }: &Field| match is_required {
            true => format!("{name}: {}", type_of(schema)),
            false => format!("{name}: {} = {}", type_of(schema), literal(&schema["default"])),
        };
        let parameters: Vec<_> = self.parameters.iter().map(parameter).collect();
        write!(
            f,
            "def {}({}) -> str:\n    \"\"\"{}",
            self.name,
            parameters.join(", "),
            self.description
        )?;
        for Field { name, schema, .. } in &self.parameters {
            if let Some(text) = schema["description"].as_str() {
                write!(f, "\n    {name}: {}", text.replace('\n', " "))?;
            }
        }
        f.write_str("\"\"\"")
    }
}

/// Those that are required come first, as they were declared.
fn fields(schema: &Value) -> Vec<Field> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let place = |name: &str| required.iter().position(|other| other == name);
    let mut fields: Vec<_> = (schema["properties"].as_object().into_iter().flatten())
        .map(|(name, schema)| Field {
            name: name.clone(),
            schema: schema.clone(),
            is_required: place(name).is_some(),
        })
        .collect();
    fields.sort_by_key(|field| place(&field.name).unwrap_or(usize::MAX));
    fields
}

fn type_of(schema: &Value) -> String {
    let either = |all: &[Value], one: &dyn Fn(&Value) -> String| {
        all.iter().map(one).collect::<Vec<_>>().join(" | ")
    };
    let kind = |kind: &Value| match kind.as_str().unwrap_or_default() {
        "string" => "str".into(),
        "integer" => "int".into(),
        "number" => "float".into(),
        "boolean" => "bool".into(),
        "null" => "None".into(),
        "array" => format!("list[{}]", type_of(&schema["items"])),
        "object" => {
            let entry = |field: &Field| format!("{:?}: {}", field.name, type_of(&field.schema));
            format!("{{{}}}", fields(schema).iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        _ => "Any".into(),
    };
    if let Some(choices) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
        either(choices, &type_of)
    } else if let Some(values) = schema["enum"].as_array() {
        either(values, &literal)
    } else if let Some(value) = schema.get("const") {
        literal(value)
    } else {
        schema["type"].as_array().map_or_else(|| kind(&schema["type"]), |all| either(all, &kind))
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "None".into(),
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
#[allow(dead_code)]
mod tests {
    use schemars::JsonSchema;
    use serde::Deserialize;

    use super::*;

    #[test]
    fn a_signature_has_the_order_the_types_and_the_defaults_of_the_arguments() {
        #[derive(Deserialize, JsonSchema)]
        enum Order {
            First,
            Near { line: u32 },
        }
        #[derive(Deserialize, JsonSchema)]
        struct Search {
            /// What to
            /// look for.
            title: String,
            #[serde(default)]
            exact: bool,
            order: Order,
            within: Option<Vec<f64>>,
        }
        let parameters = fields(&crate::schema::plain::<Search>().into());
        let signature = Signature { name: "find".into(), description: "Finds.".into(), parameters };
        let expected = r#"def find(title: str, order: "First" | {"Near": {"line": int}}, exact: bool = False, within: list[float] | None = None) -> str:
    """Finds.
    title: What to look for.""""#;
        assert_eq!(signature.to_string(), expected);
    }
}
