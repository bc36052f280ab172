//! The tools that a script can call, and the searches and descriptions that it can ask for.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::declarations;
use super::record::Language;
use crate::error::{Code, Error, Problem};
use crate::output::shortened;

const DEFAULT_MATCHES: usize = 8;
const MAX_SUGGESTIONS: usize = 5;
/// A search runs on the engine's thread, so a long one would delay every run's abort and deadline.
const MAX_QUERY_CHARS: usize = 10_000;
/// BM25's usual weights, for a word's frequency and a text's length.
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// A run records this at its start, so that every replay sees the same.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Catalogue {
    pub tools: Vec<Tool>,
    pub globals: Vec<String>,
    pub namespaces: Vec<Namespace>,
}

/// A tool's definition, without the function that runs it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Tool {
    pub name: String,
    pub description: String,
    /// JSON Schema, as is `returns`.
    #[cfg_attr(test, ts(type = "unknown"))]
    pub parameters: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(type = "unknown"))]
    pub returns: Option<Value>,
    /// Whether it may run again after an interruption.
    pub safe: bool,
    /// Whether a model has to search for it.
    pub deferred: bool,
}

/// The tools whose names start with `prefix`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Namespace {
    pub name: String,
    pub description: String,
    pub prefix: String,
}

/// What a script asks. The answer depends on the catalogue alone.
#[derive(Deserialize)]
#[serde(tag = "about", rename_all = "lowercase")]
pub enum Question {
    Search {
        query: String,
        limit: Option<usize>,
        namespace: Option<String>,
    },
    Tool {
        name: String,
    },
    Namespace {
        name: String,
    },
    /// Asks for the error message for a tool that does not exist.
    Unknown {
        name: String,
    },
}

/// The answer to a [`Question`]. It is not a `Value`, which would sort the keys.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Answer<'a> {
    Nothing,
    Text(String),
    Matches(Vec<Answer<'a>>),
    Tool { name: String, description: &'a str },
    Namespace { name: &'a str, description: &'a str, tools: Vec<String> },
}

impl Tool {
    /// The name that a script writes after `tools.`.
    pub fn identifier(&self, language: Language) -> String {
        declarations::identifier(&self.name, language)
    }
}

impl Catalogue {
    /// Fails if two tools would have one name in a script.
    pub fn check(&self, language: Language) -> Result<(), Error> {
        let mut seen = std::collections::HashMap::new();
        for tool in &self.tools {
            if let Some(other) = seen.insert(tool.identifier(language), &tool.name) {
                let identifier = tool.identifier(language);
                let text = format!("The tools `{other}` and `{}` would both be `tools.{identifier}`", tool.name);
                return Err(Error::Failed(Problem::new(Code::InvalidArgument, text, &["rename one of them"])));
            }
        }
        Ok(())
    }

    /// The tools that are not deferred, as types for a model to read.
    pub fn declarations(&self, language: Language) -> String {
        declarations::of_catalogue(self, language)
    }

    /// Answers a script's question, with tool names as a script in `language` writes them.
    pub fn answer(&self, question: &Question, language: Language) -> Answer<'_> {
        match question {
            Question::Search { query, limit, namespace } => {
                let found = self.search(query, namespace.as_deref()).take(limit.unwrap_or(DEFAULT_MATCHES));
                let matches =
                    found.map(|tool| Answer::Tool { name: tool.identifier(language), description: &tool.description });
                Answer::Matches(matches.collect())
            }
            Question::Tool { name } => {
                let tool = self.tools.iter().find(|tool| tool.name == *name || tool.identifier(language) == *name);
                tool.map_or(Answer::Nothing, |tool| Answer::Text(declarations::of_tool(tool, language)))
            }
            Question::Namespace { name } => {
                let Some(found) = self.namespaces.iter().find(|each| each.name == *name) else {
                    return Answer::Nothing;
                };
                let tools = self.tools_in(Some(name)).map(|tool| tool.identifier(language)).collect();
                Answer::Namespace { name: &found.name, description: &found.description, tools }
            }
            Question::Unknown { name } => Answer::Text(self.suggest(name, language)),
        }
    }

    /// The namespace with the longest prefix that matches the tool's name.
    fn namespace_of(&self, tool: &Tool) -> Option<&Namespace> {
        self.namespaces.iter().filter(|each| tool.name.starts_with(&each.prefix)).max_by_key(|each| each.prefix.len())
    }

    /// The tools in `namespace`, or all tools if it is `None`.
    pub fn tools_in<'a>(&'a self, namespace: Option<&str>) -> impl Iterator<Item = &'a Tool> {
        let is_in = move |tool: &&Tool| namespace == self.namespace_of(tool).map(|each| each.name.as_str());
        self.tools.iter().filter(move |tool| namespace.is_none() || is_in(tool))
    }

    /// Ranks tools by the words that their name shares with the query, and then by BM25.
    fn search<'a>(&'a self, query: &str, namespace: Option<&str>) -> impl Iterator<Item = &'a Tool> {
        let asked = words(&shortened(query, MAX_QUERY_CHARS));
        let text_of = |tool: &Tool| {
            let about = self.namespace_of(tool).map(|each| each.description.as_str()).unwrap_or_default();
            words(&format!("{} {} {about}", tool.name, tool.description))
        };
        let texts: Vec<_> = self.tools_in(namespace).map(|tool| (tool, text_of(tool))).collect();
        let count = texts.len() as f64;
        let average_length = texts.iter().map(|(_, text)| text.len()).sum::<usize>().max(1) as f64 / count;
        let rarity = |word: &String| {
            let having = texts.iter().filter(|(_, text)| text.contains(word)).count() as f64;
            ((count - having + 0.5) / (having + 0.5)).ln_1p()
        };
        let rarities: Vec<_> = asked.iter().map(rarity).collect();
        let rank = |(tool, text): &(&Tool, Vec<String>)| {
            let weigh = |(word, rarity): (&String, &f64)| {
                let frequency = text.iter().filter(|each| *each == word).count() as f64;
                rarity * frequency * (K1 + 1.0) / (frequency + K1 * (1.0 - B + B * text.len() as f64 / average_length))
            };
            let name = words(&tool.name);
            let shared = asked.iter().filter(|word| name.contains(word)).count();
            ((name == asked, shared), asked.iter().zip(&rarities).map(weigh).sum::<f64>())
        };
        let mut ranked: Vec<_> = texts.iter().map(|text| (text.0, rank(text))).collect();
        ranked.retain(|(_, (_, score))| *score > 0.0 || asked.is_empty());
        ranked.sort_by(|(_, one), (_, other)| other.0.cmp(&one.0).then(other.1.total_cmp(&one.1)));
        ranked.into_iter().map(|(tool, _)| tool)
    }

    fn suggest(&self, name: &str, language: Language) -> String {
        let name: String = name.chars().take(200).collect();
        let asked = name.to_lowercase();
        let nearness = |known: &str| {
            let is_within = asked.len() > 2 && (known.contains(&asked) || asked.contains(known));
            strsim::normalized_damerau_levenshtein(&asked, known).max(if is_within { 0.6 } else { 0.0 })
        };
        let identifiers = self.tools.iter().map(|tool| tool.identifier(language));
        let mut near: Vec<_> = identifiers.map(|known| (nearness(&known.to_lowercase()), known)).collect();
        near.retain(|(nearness, _)| *nearness >= 0.5);
        near.sort_by(|one, other| other.0.total_cmp(&one.0));
        let near: Vec<_> = near.iter().take(MAX_SUGGESTIONS).map(|(_, known)| format!("tools.{known}")).collect();
        let search = if language == Language::Python { "search_tools" } else { "searchTools" };
        match &near[..] {
            [] => format!("tools.{name} does not exist. Look in ALL_TOOLS, or call {search}(query)."),
            _ => format!("tools.{name} does not exist. Did you mean {}?", near.join(", ")),
        }
    }
}

/// Splits at punctuation and camel case, and drops a plural's `s`.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.chars().collect();
    let is_joined =
        |a: &char, b: &char| a.is_alphanumeric() && b.is_alphanumeric() && !(a.is_lowercase() && b.is_uppercase());
    let singular = |word: String| word.strip_suffix('s').filter(|stem| stem.len() > 2).map(Into::into).unwrap_or(word);
    let words = characters.chunk_by(is_joined).filter(|word| word[0].is_alphanumeric());
    words.map(|word| singular(word.iter().collect::<String>().to_lowercase())).collect()
}
