//! CEL expressions over JSON.

mod arithmetic;
mod budget;
mod convert;
mod order;
mod rewrite;
mod selection;
pub mod template;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, Interrupt, RuntimeOptions};

use self::selection::Selection;
use crate::parse::problem::{Code, nearest};
use crate::parse::reader::Node;
use crate::parse::reference::Reference;
use crate::values::masking::shorten;
use crate::{Json, json, limits};

/// Gives the value of a variable. It is asked only for those that an expression reads.
pub type Scope<'a> = &'a (dyn Fn(&str) -> Option<Json> + Sync);

/// Bounds the work of `map`, `filter` and their kin on a large payload.
const ITERATIONS: u64 = 1_000_000;
/// Bounds the time in loops. Counting iterations is not enough, as one may itself search a whole list.
const LOOP_TIMEOUT: Duration = Duration::from_secs(2);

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
        check_header_names(&reads)?;
        check_variables(source, &reads, variables)?;
        // A bare type name such as `string` looks like a path, but reads no variable.
        let reads_a_variable = reads.names().next().is_some();
        let form = match selection::path(&tree) {
            Some(path) if reads_a_variable => Form::Path(path),
            _ => {
                rewrite::rewrite(&mut tree);
                Form::Program(tree)
            }
        };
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
        match Self::compile(&source, variables) {
            Ok(expression) => {
                expression.refer(&node);
                Some(expression)
            }
            Err(error) => node.reject(Code::BadExpression, error, remedy),
        }
    }

    /// Notes at `node` which members of `state`, `settings` and `params` the expression reads.
    pub(crate) fn refer(&self, node: &Node) {
        match self.members_read("state") {
            Some(names) => {
                for name in names {
                    node.refer(Reference::StateMember(Some(name.to_owned())));
                }
            }
            None => node.refer(Reference::StateMember(None)),
        }
        // An expression that tests with `has()` expects members to be absent, so they are not looked for.
        if self.source.contains("has(") {
            return;
        }
        for name in self.members_read("settings").unwrap_or_default() {
            node.refer(Reference::Setting(name.to_owned()));
        }
        for name in self.members_read("params").unwrap_or_default() {
            node.refer(Reference::Parameter(name.to_owned()));
        }
    }

    /// The members of the value at `path` that the expression names.
    pub(crate) fn names_within(&self, path: &[&str]) -> Vec<&str> {
        let mut within = &self.reads;
        for wanted in path {
            let Some((_, inner)) = within.members().find(|(name, _)| name == wanted) else {
                return Vec::new();
            };
            within = inner;
        }
        within.names().collect()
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
        match self.reads.member(variable) {
            Some(read) if read.whole => None,
            Some(read) => Some(read.names().collect()),
            None => Some(Vec::new()),
        }
    }

    pub fn evaluate(&self, scope: Scope) -> Result<Json, EvalError> {
        match &self.form {
            Form::Path(path) => self.follow_path(path, scope),
            Form::Program(tree) => self.run_program(tree, scope),
        }
    }

    /// Evaluates a condition, such as a `filter` or an `if`.
    pub fn holds(&self, scope: Scope) -> Result<bool, EvalError> {
        self.evaluate(scope)?.read().map_err(|_| self.failed("it is neither true nor false"))
    }

    fn follow_path(&self, path: &[String], scope: Scope) -> Result<Json, EvalError> {
        let variable = scope(&path[0]).ok_or_else(|| self.missing(&path[0]))?;
        let mut value = variable.raw();
        for name in &path[1..] {
            value = json::at(value, &[name]).ok_or_else(|| self.missing(name))?;
        }
        Ok(Json::from(value))
    }

    fn run_program(&self, tree: &IdedExpr, scope: Scope) -> Result<Json, EvalError> {
        ROOT.with(|root| {
            let deadline = Deadline::after(LOOP_TIMEOUT);
            let mut context = root.new_inner_scope();
            context.set_interrupt(&deadline);
            budget::renew();
            order::forget();
            for (name, wanted) in self.reads.members() {
                let value = scope(name).ok_or_else(|| self.missing(name))?;
                context.add_variable_from_value(name, convert::to_cel(value.raw(), wanted));
            }
            let result = match context.resolve(tree) {
                Ok(value) => match convert::to_json(&value) {
                    Ok(value) => Ok(Json::of(&value)),
                    Err(reason) => Err(self.failed(reason)),
                },
                Err(ExecutionError::NoSuchKey(name)) => Err(self.missing(&name)),
                Err(ExecutionError::IndexOutOfBounds(index)) => {
                    let index = convert::to_json(&index).unwrap_or_default();
                    Err(self.missing(&format!("[{index}]")))
                }
                Err(_) if deadline.is_interrupted() => {
                    Err(self.failed("it loops past the limit of 2 seconds"))
                }
                // Errors quote their operands, which may be most of a payload.
                Err(error) => Err(self.failed(shorten(&error.to_string(), 200))),
            };
            order::forget();
            result
        })
    }

    fn missing(&self, name: &str) -> EvalError {
        EvalError::Missing { expression: self.source.clone(), name: name.to_owned() }
    }

    fn failed(&self, reason: impl Into<String>) -> EvalError {
        EvalError::Failed { expression: self.source.clone(), reason: reason.into() }
    }
}

/// Headers reach expressions with their names in lower case, so any other name would never be found.
fn check_header_names(reads: &Selection) -> Result<(), String> {
    let Some(headers) = reads.member("headers") else { return Ok(()) };
    let Some(name) = headers.names().find(|name| name.contains(char::is_uppercase)) else { return Ok(()) };
    Err(format!("header names are in lower case here: write headers['{}']", name.to_lowercase()))
}

/// Requires that the expression reads nothing but `variables`.
fn check_variables(source: &str, reads: &Selection, variables: &[&str]) -> Result<(), String> {
    let Some(unknown) = reads.names().find(|name| !variables.contains(name)) else { return Ok(()) };
    let hint = if source.contains(&format!("-{unknown}")) {
        "a name with `-` goes in brackets, as in headers['x-id']".to_owned()
    } else if let Some(name) = nearest(unknown, variables.iter().copied()) {
        format!("the nearest is `{name}`")
    } else {
        format!("text needs quotes, as in '{unknown}'")
    };
    Err(format!("`{source}` reads `{unknown}`, but only {} exist here; {hint}", variables.join(", ")))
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
