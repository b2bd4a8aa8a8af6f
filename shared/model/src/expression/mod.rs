//! CEL expressions over JSON.

mod arithmetic;
mod budget;
mod convert;
mod order;
mod rewrite;
mod selection;
pub mod template;

use std::sync::{Arc, LazyLock};

use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, Interrupt, RuntimeOptions};

use self::selection::Selection;
use crate::parse::problem::{Code, nearest};
use crate::parse::reader::{Node, Reference};
use crate::{Json, json, limits};

/// Gives the value of a variable. It is asked only for those that an expression reads.
pub type Scope<'a> = &'a (dyn Fn(&str) -> Option<Json> + Sync);

/// Bounds the work of `map`, `filter` and their kin on a large payload.
const ITERATIONS: u64 = 1_000_000;
/// One iteration may itself search a whole list.
const LOOPING: std::time::Duration = std::time::Duration::from_secs(2);

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [cel::extensions::strings, cel::extensions::lists, cel::extensions::math] {
        env.add_extension(extension).expect("the extensions declare distinct functions");
    }
    env.set_options(RuntimeOptions::default().with_max_iterations(ITERATIONS));
    Arc::new(env)
});

thread_local! {
    static ROOT: Context<'static, 'static> = {
        let mut context = Context::with_env(ENV.clone());
        arithmetic::declare(&mut context);
        budget::declare(&mut context);
        order::declare(&mut context);
        context
    };
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EvalError {
    #[error("`{expression}` reads `{name}`, which is not there")]
    Missing { expression: String, name: String },
    #[error("`{expression}` failed: {reason}")]
    Failed { expression: String, reason: String },
}

#[derive(Clone, Debug)]
pub struct Expression {
    source: String,
    reads: Selection,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    /// `payload.a['b']`, which is answered from the JSON text with its order and digits.
    Path(Vec<String>),
    Program(IdedExpr),
}

impl Expression {
    /// `variables` are those that the expression may read.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, String> {
        let source = source.trim();
        if source.len() > limits::EXPRESSION_BYTES {
            return Err(format!("the expression is over the limit of {} bytes", limits::EXPRESSION_BYTES));
        }
        let mut tree = ENV.parser().max_recursion_depth(32).parse(source).map_err(|errors| {
            let reason = errors.errors.first().map_or("", |error| &error.msg);
            format!("`{source}` is not valid CEL: {}", reason.split(" expecting {").next().unwrap_or(reason))
        })?;
        let reads = Selection::of(&tree, &ENV)?;
        if let Some(name) = reads
            .member("headers")
            .into_iter()
            .flat_map(Selection::names)
            .find(|name| name.contains(char::is_uppercase))
        {
            return Err(format!(
                "header names are in lower case here: write headers['{}']",
                name.to_lowercase()
            ));
        }
        if let Some(unknown) = reads.names().find(|name| !variables.contains(name)) {
            let hint = match nearest(unknown, variables.iter().copied()) {
                _ if source.contains(&format!("-{unknown}")) => {
                    "a name with `-` goes in brackets, as in headers['x-id']".into()
                }
                Some(name) => format!("the nearest is `{name}`"),
                None => format!("text needs quotes, as in '{unknown}'"),
            };
            return Err(format!(
                "`{source}` reads `{unknown}`, but only {} exist here; {hint}",
                variables.join(", ")
            ));
        }
        let form = selection::path(&tree).filter(|_| reads.names().next().is_some()).map_or_else(
            || {
                rewrite::rewrite(&mut tree);
                Form::Program(tree)
            },
            Form::Path,
        );
        Ok(Self { source: source.to_owned(), reads, form })
    }

    /// Reads a field that holds a bare expression, such as `filter`.
    pub fn read(node: Node, variables: &[&str]) -> Option<Self> {
        let source = node.value.as_bool().map(|flag| flag.to_string()).or_else(|| node.text())?;
        let remedy = if source.starts_with("${") {
            "Write it without `${…}`: this field is an expression already"
        } else {
            "Correct the expression"
        };
        Self::compile(&source, variables)
            .inspect(|expression| expression.refer(&node))
            .map_or_else(|error| node.reject(Code::BadExpression, error, remedy), Some)
    }

    pub(crate) fn refer(&self, node: &Node) {
        let read = |variable| self.members_read(variable).into_iter().flatten().map(String::from);
        match self.members_read("state") {
            Some(_) => read("state").for_each(|name| node.refer(Reference::Stored(Some(name)))),
            None => node.refer(Reference::Stored(None)),
        }
        // What is tested for may well be absent.
        if !self.source.contains("has(") {
            let references =
                read("settings").map(Reference::Setting).chain(read("params").map(Reference::Parameter));
            references.for_each(|reference| node.refer(reference));
        }
    }

    /// The members of the value at `path` that the expression names.
    pub(crate) fn names_within(&self, path: &[&str]) -> Vec<&str> {
        let within = path.iter().try_fold(&self.reads, |within, name| {
            within.members().find(|(own, _)| own == name).map(|(_, inner)| inner)
        });
        within.into_iter().flat_map(Selection::names).collect()
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the value depends on `variable`.
    pub fn reads(&self, variable: &str) -> bool {
        self.reads.names().any(|name| name == variable)
    }

    /// The members of `variable` that the value depends on. `None` if it may be any.
    pub fn members_read(&self, variable: &str) -> Option<Vec<&str>> {
        self.reads
            .member(variable)
            .map_or(Some(Vec::new()), |read| (!read.whole).then(|| read.names().collect()))
    }

    pub fn evaluate(&self, scope: Scope) -> Result<Json, EvalError> {
        let missing =
            |name: &str| EvalError::Missing { expression: self.source.clone(), name: name.to_owned() };
        let failed = |reason: String| EvalError::Failed { expression: self.source.clone(), reason };
        match &self.form {
            Form::Path(path) => {
                let root = scope(&path[0]).ok_or_else(|| missing(&path[0]))?;
                let found =
                    path[1..].iter().try_fold(root.raw(), |raw, name| json::at(raw, &[name]).ok_or(name));
                found.map(Json::from).map_err(|name| missing(name))
            }
            Form::Program(tree) => ROOT.with(|root| {
                let (deadline, mut context) = (Deadline::after(LOOPING), root.new_inner_scope());
                context.set_interrupt(&deadline);
                budget::renew();
                order::forget();
                for (name, wanted) in self.reads.members() {
                    let value = scope(name).ok_or_else(|| missing(name))?;
                    context.add_variable_from_value(name, convert::to_cel(value.raw(), wanted));
                }
                let result = match context.resolve(tree) {
                    Ok(value) => convert::to_json(&value).map(|value| Json::of(&value)).map_err(failed),
                    Err(ExecutionError::NoSuchKey(name)) => Err(missing(&name)),
                    Err(ExecutionError::IndexOutOfBounds(index)) => {
                        Err(missing(&format!("[{}]", convert::to_json(&index).unwrap_or_default())))
                    }
                    Err(_) if deadline.is_interrupted() => {
                        Err(failed("it loops past the limit of 2 seconds".into()))
                    }
                    // Errors quote their operands, which may be most of a payload.
                    Err(error) => Err(failed(crate::values::masking::shorten(&error.to_string(), 200))),
                };
                order::forget();
                result
            }),
        }
    }

    /// For `filter` and `if`.
    pub fn holds(&self, scope: Scope) -> Result<bool, EvalError> {
        self.evaluate(scope)?.read().map_err(|_| EvalError::Failed {
            expression: self.source.clone(),
            reason: "it is neither true nor false".into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAYLOAD: &str = r#"{"n":5,"x":2.5,"whole":4.0,"id":8202522731445525543,"big":18446744073709551615,
        "none":null,"user":{"z":1,"a":"Ann"},"items":[{"n":1},{"n":2.5}],"x-y":true}"#;

    fn evaluate(source: &str) -> Result<String, EvalError> {
        let payload = Json::parse(PAYLOAD.as_bytes()).unwrap();
        let expression = Expression::compile(source, &["payload"]).unwrap();
        expression.evaluate(&|_| Some(payload.clone())).map(|json| json.to_string())
    }

    #[test]
    fn numbers_compare_and_add_whether_whole_or_not() {
        for (source, value) in [
            ("payload.n + 1", "6"),
            ("payload.n + payload.x", "7.5"),
            ("payload.x * 2", "5"),
            ("payload.n / 2", "2.5"),
            ("int(payload.n / 2)", "2"),
            ("payload.whole % 3", "1"),
            ("payload.n == 5.0 && payload.whole == 4 && payload.x > 2", "true"),
            ("payload.whole in [4]", "true"),
            ("payload.id - 1", "8202522731445525542"),
            ("payload.big - 1", "18446744073709551614"),
            ("payload.items.map(i, i.n + 1)", "[2,3.5]"),
        ] {
            assert_eq!(evaluate(source).as_deref(), Ok(value), "{source}");
        }
        assert!(matches!(evaluate("payload.n / 0"), Err(EvalError::Failed { .. })));
    }

    #[test]
    fn converting_only_what_is_read_changes_no_answer() {
        for (source, value) in [
            ("payload.user", r#"{"z":1,"a":"Ann"}"#),
            ("payload['x-y']", "true"),
            ("has(payload.user.a) && !has(payload.user.b)", "true"),
            ("size(payload.user) + payload.user.z", "3"),
            ("'a' in payload.user", "true"),
            ("payload.user.a.lowerAscii() + '!'", r#""ann!""#),
            ("payload.?gone.orValue('no')", r#""no""#),
            ("payload.items[1].n", "2.5"),
            ("payload.items.exists(payload, payload.n == 1)", "true"),
            ("type(payload.user.a) == string", "true"),
            ("math.greatest(payload.n, 7)", "7"),
        ] {
            assert_eq!(evaluate(source).as_deref(), Ok(value), "{source}");
        }
    }

    #[test]
    fn members_keep_the_order_in_which_they_were_written() {
        let text = r#"{"m":{"z":1,"b":2,"y":3,"a":4,"x":5},"l":[{"b":1,"a":2},{"a":3,"b":4}]}"#;
        let payload = Json::parse(text.as_bytes()).unwrap();
        for (source, value) in [
            ("payload.m.map(k, k).join(',')", r#""z,b,y,a,x""#),
            ("payload.m.filter(k, payload.m[k] > 2)", r#"["y","a","x"]"#),
            ("payload.l.map(m, m.map(k, k).join(''))", r#"["ba","ab"]"#),
            ("true ? payload : {}", text),
            ("{'d': 1, 'c': 2, 'e': 3}.map(k, k)", r#"["c","d","e"]"#),
        ] {
            let expression = Expression::compile(source, &["payload"]).unwrap();
            assert_eq!(expression.evaluate(&|_| Some(payload.clone())).unwrap().text(), value, "{source}");
        }
    }

    #[test]
    fn what_an_expression_builds_is_bounded() {
        let payload = Json::of(&serde_json::json!({"s": "x".repeat(100_000), "l": vec!["y"; 30_000]}));
        let doubling = format!("['xxxxxxxx']{}", ".map(a, a+a+a+a+a+a+a+a)".repeat(11));
        for source in [
            "payload.l.map(i, payload.s)",
            "payload.s.replace('x', payload.s)",
            "payload.l.join(payload.s)",
            &doubling,
        ] {
            let result =
                Expression::compile(source, &["payload"]).unwrap().evaluate(&|_| Some(payload.clone()));
            assert!(result.unwrap_err().to_string().contains("64 MiB"), "{source}");
        }
        let usual =
            "[payload.user.a.replace('n', 'm'), 'aaa'.replace('a', 'b', 2), ?payload.?gone].join('-')";
        assert_eq!(evaluate(usual).as_deref(), Ok(r#""Amm-bba""#));
    }

    #[test]
    fn a_missing_field_is_named() {
        for source in
            ["payload.user.gone", "payload.user.gone == 1", "payload.none.gone", "payload.none.gone == 1"]
        {
            assert!(
                matches!(evaluate(source), Err(EvalError::Missing { name, .. }) if name == "gone"),
                "{source}"
            );
        }
    }

    #[test]
    fn mistakes_are_found_before_anything_runs() {
        let error = |source: &str| Expression::compile(source, &["payload"]).unwrap_err();
        assert!(error("paylod.a").contains("the nearest is `payload`"));
        assert!(error("payload.a == opened").contains("'opened'"));
        assert!(error("payload.a.includes('x')").contains("includes"));
        assert!(error("payload.a = 1").contains("not valid CEL"));
        assert!(error(&format!("{}1{}", "(".repeat(500), ")".repeat(500))).contains("not valid CEL"));
        assert!(error(&format!("payload{}", "+1".repeat(2000))).contains("CEL"));
    }
}
