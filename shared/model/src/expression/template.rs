//! Text with `${expression}` in it, and JSON values made of such text.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::expression::{EvalError, Expression, Scope};
use crate::parse::problem::Code;
use crate::parse::reader::Node;
use crate::{Json, json};

/// All but the characters that mean nothing anywhere in a URL.
pub const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Clone, Debug)]
pub struct Template {
    parts: Vec<Part>,
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Value(Expression),
}

impl Template {
    pub fn compile(mut text: &str, variables: &[&str]) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                literal.extend([before, "${"]);
                text = after;
                continue;
            }
            let end = closing_brace(after).ok_or("a `${` is never closed; write `$${` for a literal `${`")?;
            literal.push_str(before);
            if !literal.is_empty() {
                parts.push(Part::Text(std::mem::take(&mut literal)));
            }
            parts.push(Part::Value(Expression::compile(&after[..end], variables)?));
            text = &after[end + 1..];
        }
        literal.push_str(text);
        if !literal.is_empty() {
            parts.push(Part::Text(literal));
        }
        Ok(Self { parts })
    }

    pub fn read(node: Node, variables: &[&str]) -> Option<Self> {
        match Self::compile(&node.any_text()?, variables) {
            Ok(template) => {
                for expression in template.expressions() {
                    expression.refer(&node);
                }
                Some(template)
            }
            Err(error) => {
                let message = format!("{}: {error}", node.label());
                node.reject(Code::BadExpression, message, "Correct the expression")
            }
        }
    }

    /// Reads a key, where an expression without its `${…}` would give every run the same one.
    pub fn read_key(node: Node, variables: &[&str]) -> Option<Self> {
        let template = Self::read(node.clone(), variables)?;
        let starts_with_variable = |text: &str| {
            text.split_once(['.', '['])
                .is_some_and(|(name, _)| variables.contains(&name.trim_start_matches(['$', '{'])))
        };
        if template.constant().is_some_and(|text| text.contains("{{") || starts_with_variable(text)) {
            let message = format!("{} is plain text, the same for every run", node.label());
            return node.reject(Code::BadValue, message, "Write the expression inside `${…}`");
        }
        Some(template)
    }

    /// The text before its first expression.
    pub fn start(&self) -> Option<&str> {
        if let Some(Part::Text(text)) = self.parts.first() { Some(text) } else { None }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::Value(expression) = part { Some(expression) } else { None })
    }

    /// The text, if it has no `${…}`.
    pub fn constant(&self) -> Option<&str> {
        match &self.parts[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// A single `${…}` keeps the value's type; anything else is text.
    pub fn value(&self, scope: Scope) -> Result<Json, EvalError> {
        match &self.parts[..] {
            [Part::Value(expression)] => expression.evaluate(scope),
            _ => self.text(scope).map(|text| Json::of(&text)),
        }
    }

    pub fn text(&self, scope: Scope) -> Result<String, EvalError> {
        self.join(|expression| expression.evaluate(scope))
    }

    /// The text as a URL. A value that stands after the host is escaped, so that it stays one value:
    /// in the query all of it, and in the path all but its slashes.
    pub fn url(&self, scope: Scope) -> Result<String, EvalError> {
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let mut url = String::new();
        for part in &self.parts {
            let expression = match part {
                Part::Text(text) => {
                    url.push_str(text);
                    continue;
                }
                Part::Value(expression) => expression,
            };
            let value = json::plain_text(expression.evaluate(scope)?.raw());
            let after_scheme = url.split_once("://").map_or("", |(_, rest)| rest);
            let is_in_query = after_scheme.contains(['?', '#']);
            let is_in_path = after_scheme.contains('/');
            if is_in_query {
                url.push_str(&escape(&value));
            } else if is_in_path {
                if value.split('/').any(|segment| matches!(segment, "." | "..")) {
                    return Err(expression.failed("it would lead out of the URL's path"));
                }
                let segments: Vec<_> = value.split('/').map(escape).collect();
                url.push_str(&segments.join("/"));
            } else {
                url.push_str(&value);
            }
        }
        Ok(url)
    }

    /// The text as a key. Fails if any `${…}` finds nothing, null or empty text; the error says which.
    pub fn key(&self, scope: Scope) -> Result<String, EvalError> {
        self.join(|expression| {
            let value = expression.evaluate(scope)?;
            if matches!(value.text(), "null" | "\"\"") {
                return Err(expression.failed(format!("it is {value}")));
            }
            Ok(value)
        })
    }

    /// The text as XML, with each value escaped.
    fn xml(&self, scope: Scope) -> Result<String, EvalError> {
        self.join(|expression| {
            let value = json::plain_text(expression.evaluate(scope)?.raw());
            Ok(Json::of(&escape_markup(&value)))
        })
    }

    fn join(&self, evaluate: impl Fn(&Expression) -> Result<Json, EvalError>) -> Result<String, EvalError> {
        let texts = self.parts.iter().map(|part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Value(expression) => evaluate(expression).map(|value| json::plain_text(value.raw())),
        });
        texts.collect()
    }
}

/// Escapes text for XML and HTML, and drops the control characters that XML does not allow.
pub fn escape_markup(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped.push_str(&format!("&#{};", u32::from(c))),
            '\t' | '\n' | '\r' => escaped.push(c),
            _ if c.is_control() => {}
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Finds the `}` that ends an expression, past those of its maps and strings.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    // The quote that opened the current string.
    let mut quote = None;
    let mut escaped = false;
    for (at, c) in text.char_indices() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some(_), '\\') => escaped = true,
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '{') => depth += 1,
            (None, '}') if depth == 0 => return Some(at),
            (None, '}') => depth -= 1,
            (None, _) => {}
        }
    }
    None
}

/// A JSON value whose strings are templates.
#[derive(Clone, Debug)]
pub enum ValueTemplate {
    Constant(Json),
    Text(Template),
    Url(Template),
    Xml(Template),
    List(Vec<ValueTemplate>),
    Map(Vec<(String, ValueTemplate)>),
}

impl ValueTemplate {
    pub fn read(node: Node, variables: &[&str]) -> Option<Self> {
        Some(match node.value {
            Value::String(_) => Self::Text(Template::read(node, variables)?),
            Value::Array(_) => Self::List(node.list(|item| Self::read(item, variables))),
            Value::Object(_) => Self::Map(node.entries(|_, value| Self::read(value, variables))),
            value => Self::Constant(Json::of(value)),
        })
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Text(template) | Self::Url(template) | Self::Xml(template) => {
                template.expressions().collect()
            }
            Self::List(items) => items.iter().flat_map(Self::expressions).collect(),
            Self::Map(members) => members.iter().flat_map(|(_, member)| member.expressions()).collect(),
        }
    }

    pub fn value(&self, scope: Scope) -> Result<Json, EvalError> {
        Ok(match self {
            Self::Constant(value) => value.clone(),
            Self::Text(template) => template.value(scope)?,
            Self::Xml(template) => Json::of(&template.xml(scope)?),
            Self::Url(template) => Json::of(&template.url(scope)?),
            Self::List(items) => {
                Json::of(&items.iter().map(|item| item.value(scope)).collect::<Result<Vec<_>, _>>()?)
            }
            Self::Map(members) => {
                let values = members.iter().map(|(name, member)| Ok((name, member.value(scope)?)));
                Json::object(values.collect::<Result<Vec<_>, EvalError>>()?)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope(_: &str) -> Option<Json> {
        Json::parse(br#"{"id":8202522731445525543,"text":"${p.id}","empty":"","none":null,"zero":0}"#).ok()
    }

    fn template(text: &str) -> Template {
        Template::compile(text, &["p"]).unwrap()
    }

    #[test]
    fn a_single_expression_keeps_its_type_and_data_is_never_evaluated() {
        for (text, value) in [
            ("${p.id}", "8202522731445525543"),
            ("#${p.id}", r##""#8202522731445525543""##),
            ("${p.text}!", r#""${p.id}!""#),
            ("$${p.id} costs $5", r#""${p.id} costs $5""#),
            ("${{'}': p.zero}}", r#"{"}":0}"#),
        ] {
            assert_eq!(template(text).value(&scope).unwrap().text(), value, "{text}");
        }
    }

    #[test]
    fn a_key_with_an_empty_part_is_no_key() {
        for text in ["a${p.gone}", "a${p.none}", "a${p.empty}"] {
            assert!(template(text).key(&scope).is_err(), "{text}");
        }
        assert_eq!(template("a${p.zero}").key(&scope).unwrap(), "a0");
    }

    #[test]
    fn any_text_comes_back_once_escaped_and_none_panics() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..3000 {
            let pieces = ["$", "{", "}", "${", "'", "\\", "é", "p", ".id"];
            let text: String = (0..rng.usize(..9)).map(|_| rng.choice(pieces).unwrap()).collect();
            let _ = Template::compile(&text, &["p"]).map(|template| template.value(&scope));
            assert_eq!(template(&text.replace("${", "$${")).text(&scope).unwrap(), text);
        }
    }
}
