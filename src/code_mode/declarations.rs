//! Writes JSON Schema as the types of a script's language, for a model to read.

use serde_json::Value;

use super::catalogue::{Catalogue, Tool};
use super::record::Language::{self, Javascript, Python};

/// These bound the output for a schema that refers to itself, or whose references multiply.
const MAX_DEPTH: usize = 8;
const MAX_REFERENCES: usize = 64;
const PYTHON_KEYWORDS: &str = "False None True and as assert async await break class continue def del elif else except \
    finally for from global if import in is lambda nonlocal not or pass raise return try while with yield";

/// The nearest name that the language allows after a dot.
pub fn identifier(name: &str, language: Language) -> String {
    let word: String = name.chars().map(|each| if each.is_ascii_alphanumeric() { each } else { '_' }).collect();
    let is_keyword = language == Python && PYTHON_KEYWORDS.split(' ').any(|keyword| keyword == word);
    let lead = if word.starts_with(|first: char| first.is_ascii_digit()) { "_" } else { "" };
    format!("{lead}{word}{}", if is_keyword { "_" } else { "" })
}

/// Declares every tool that is not deferred. For a namespace, it gives only the description and the number of tools.
pub fn of_catalogue(catalogue: &Catalogue, language: Language) -> String {
    let shown = catalogue.tools.iter().filter(|tool| !tool.deferred).map(|tool| indent(&of_tool(tool, language)));
    let members = shown.collect::<Vec<_>>().join("\n");
    let mut parts = vec![match language {
        Javascript => format!("declare const tools: {{\n{members}\n}};"),
        Python if members.is_empty() => "class tools: ...".into(),
        Python => format!("class tools:\n{members}"),
    }];
    parts.extend(catalogue.globals.iter().map(|name| match language {
        Javascript => format!("declare function {name}(args?: unknown): Promise<unknown>;"),
        Python => format!("async def {name}(args: Any = None) -> Any: ..."),
    }));
    let comment = if language == Python { "#" } else { "//" };
    parts.extend(catalogue.namespaces.iter().map(|namespace| {
        let count = catalogue.tools_in(Some(&namespace.name)).count();
        format!("{comment} Namespace {} ({count} tools): {}", namespace.name, one_line(&namespace.description))
    }));
    parts.join("\n")
}

/// A tool's signature and description. Scripts can read this text, so changing it can make a replay diverge.
pub fn of_tool(tool: &Tool, language: Language) -> String {
    let writer = |root| Writer { root, language, references: 0 };
    let (name, description) = (tool.identifier(language), tool.description.trim());
    let text = if language == Python { "str" } else { "string" };
    let returns = tool.returns.as_ref().map_or(text.into(), |schema| writer(schema).write(schema, 0));
    let mut writer = writer(&tool.parameters);
    if language == Javascript {
        let comment = if description.is_empty() { String::new() } else { format!("{}\n", comment(description)) };
        return format!("{comment}{name}(args: {}): Promise<{returns}>;", writer.write(&tool.parameters, 0));
    }
    let (mut arguments, mut notes) = (Vec::new(), vec![description.to_owned()]);
    for (key, schema, is_required) in properties(&tool.parameters) {
        let kind = writer.write(schema, 1);
        if identifier(key, Python) == key {
            arguments.push(format!("{key}: {kind}{}", if is_required { "" } else { " = ..." }));
        } else {
            notes.push(format!("Pass {}: {kind} in a dict, as the first argument.", Value::from(key)));
        }
        notes.extend(schema["description"].as_str().map(|about| format!("{key}: {}", one_line(about))));
    }
    let arguments = if arguments.is_empty() { String::new() } else { format!("*, {}", arguments.join(", ")) };
    let notes = notes.join("\n").trim().replace('\\', "\\\\").replace("\"\"\"", "'''");
    let signature = format!("async def {name}({arguments}) -> {returns}:");
    if notes.is_empty() {
        return format!("{signature} ...");
    }
    let pad = if notes.ends_with('"') { " " } else { "" };
    format!("{signature}\n{}", indent(&format!("\"\"\"{notes}{pad}\"\"\"")))
}

/// Each property's name and schema, and whether it is required. Required ones come first.
fn properties(schema: &Value) -> Vec<(&str, &Value, bool)> {
    let place = |key: &str| schema["required"].as_array()?.iter().position(|each| each == key);
    let mut all: Vec<_> = schema["properties"].as_object().into_iter().flatten().collect();
    all.sort_by_key(|(key, _)| place(key).unwrap_or(usize::MAX));
    all.into_iter().map(|(key, member)| (key.as_str(), member, place(key).is_some())).collect()
}

struct Writer<'a> {
    root: &'a Value,
    language: Language,
    references: usize,
}

impl Writer<'_> {
    fn pick(&self, javascript: impl Into<String>, python: impl Into<String>) -> String {
        if self.language == Python { python.into() } else { javascript.into() }
    }

    fn write(&mut self, schema: &Value, depth: usize) -> String {
        if depth > MAX_DEPTH {
            return self.pick("unknown", "Any");
        }
        if let Some(pointer) = schema["$ref"].as_str() {
            self.references += 1;
            let target = pointer.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
            return self.write(target.filter(|_| self.references < MAX_REFERENCES).unwrap_or(&Value::Null), depth + 1);
        }
        if let Some(values) =
            schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(|all| &all[..]))
        {
            let as_python = |value: &Value| match value {
                Value::Null => "None".into(),
                Value::Bool(truth) => (if *truth { "True" } else { "False" }).into(),
                other => other.to_string(),
            };
            let list =
                |spell: &dyn Fn(&Value) -> String, between| values.iter().map(spell).collect::<Vec<_>>().join(between);
            return self.pick(list(&Value::to_string, " | "), format!("Literal[{}]", list(&as_python, ", ")));
        }
        let mut each_of = |key: &str| -> Option<Vec<_>> {
            Some(schema[key].as_array()?.iter().map(|member| self.write(member, depth + 1)).collect())
        };
        if let Some(choices) = each_of("anyOf").or_else(|| each_of("oneOf")).filter(|_| schema["properties"].is_null())
        {
            return choices.join(" | ");
        }
        if let Some(parts) = each_of("allOf").filter(|_| schema["properties"].is_null()) {
            return parts.join(" & ");
        }
        match &schema["type"] {
            Value::Array(kinds) => {
                let kinds = kinds.iter().map(|kind| self.of_kind(kind.as_str().unwrap_or_default(), schema, depth));
                kinds.collect::<Vec<_>>().join(" | ")
            }
            Value::Null if schema["properties"].is_object() => self.of_kind("object", schema, depth),
            kind => self.of_kind(kind.as_str().unwrap_or_default(), schema, depth),
        }
    }

    fn of_kind(&mut self, kind: &str, schema: &Value, depth: usize) -> String {
        match kind {
            "string" => self.pick("string", "str"),
            "integer" => self.pick("number", "int"),
            "number" => self.pick("number", "float"),
            "boolean" => self.pick("boolean", "bool"),
            "null" => self.pick("null", "None"),
            "array" => {
                let item = self.write(&schema["items"], depth + 1);
                self.pick(format!("Array<{item}>"), format!("list[{item}]"))
            }
            "object" if properties(schema).is_empty() => {
                let member = self.write(&schema["additionalProperties"], depth + 1);
                self.pick(format!("Record<string, {member}>"), format!("dict[str, {member}]"))
            }
            "object" => {
                let members: Vec<_> = properties(schema).into_iter().map(|each| self.member(each, depth)).collect();
                self.pick(format!("{{ {} }}", members.join("; ")), format!("TypedDict[{{{}}}]", members.join(", ")))
            }
            _ => self.pick("unknown", "Any"),
        }
    }

    fn member(&mut self, (key, schema, is_required): (&str, &Value, bool), depth: usize) -> String {
        let (kind, quoted) = (self.write(schema, depth + 1), Value::from(key).to_string());
        if self.language == Python {
            return if is_required { format!("{quoted}: {kind}") } else { format!("{quoted}: NotRequired[{kind}]") };
        }
        let about = schema["description"].as_str().map(|about| format!("{} ", comment(&one_line(about))));
        let key = if identifier(key, Javascript) == key { key } else { &quoted };
        format!("{}{key}{}: {kind}", about.unwrap_or_default(), if is_required { "" } else { "?" })
    }
}

fn comment(text: &str) -> String {
    format!("/** {} */", text.replace("*/", "*\\/"))
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn indent(text: &str) -> String {
    text.lines().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n")
}
