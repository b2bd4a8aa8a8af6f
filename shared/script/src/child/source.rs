//! Turns a script into a function, so that it may `return` early and still end in an expression.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::rc::Rc;

use boa_engine::Source;
use boa_engine::ast::expression::operator::binary::BinaryOp;
use boa_engine::ast::function::FunctionBody;
use boa_engine::ast::visitor::{VisitWith, Visitor};
use boa_engine::ast::{Declaration, Expression, Position, Spanned, Statement, StatementListItem};
use boa_engine::interner::Interner;
use boa_engine::parser::{self, Parser, lexer};
use oncue_model::limits::MIB;

use crate::protocol::SyntaxError;

const CACHE_BYTES: usize = 4 * MIB;
const BARE_OBJECT: &str = "To give an object as the result, write `return {…}`";

/// Scripts that have been turned into functions, by their source.
#[derive(Default)]
pub struct Sources {
    functions: HashMap<String, Rc<str>>,
    size: usize,
}

impl Sources {
    pub fn function(&mut self, source: String) -> Result<Rc<str>, SyntaxError> {
        if let Some(function) = self.functions.get(&source) {
            return Ok(function.clone());
        }
        let function: Rc<str> = as_function(&source)?.into();
        if self.size > CACHE_BYTES {
            *self = Self::default();
        }
        self.size += source.len();
        self.functions.insert(source, function.clone());
        Ok(function)
    }
}

/// The source of a function with the script's lines, which returns its last expression.
pub fn as_function(source: &str) -> Result<String, SyntaxError> {
    let mut source = normalised(source);
    let body = parse(&source)?;
    if let Some(Statement::Block(block)) = last_statement(body.statements())
        && let [StatementListItem::Statement(only)] = block.statement_list().statements()
        && looks_like_a_member(only)
    {
        let message =
            "the script ends in `{…}`, which JavaScript reads as a block and not as an object".into();
        let line = start_of(only).map_or(1, |start| start.line_number() as usize);
        return Err(SyntaxError { line, message, remedy: BARE_OBJECT.into() });
    }
    let mut results = Vec::new();
    find_results(last_statement(body.statements()), &mut results);
    for position in results.into_iter().rev() {
        source.insert_str(offset(&source, position), "return ");
    }
    Ok(wrap("", &source))
}

/// The source of a function that evaluates a CommonJS module.
pub fn as_module(source: &str) -> Result<String, SyntaxError> {
    let source = normalised(source);
    parse(&source).map(|_| wrap("module, exports, require", &source))
}

fn wrap(parameters: &str, body: &str) -> String {
    format!("(function({parameters}){{{body}\n}})")
}

fn normalised(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    source.strip_prefix("#!").map(|rest| format!("//{rest}")).unwrap_or(source)
}

fn parse(source: &str) -> Result<FunctionBody, SyntaxError> {
    let parse = |source: &str| {
        Parser::new(Source::from_bytes(source)).parse_function_body(&mut Interner::default(), false, false)
    };
    let body = parse(source).map_err(|error| explain(source, &error))?;
    // The parser stops without an error at a `}` that closes nothing. Only then does it accept the source
    // with a stray `)` at its end.
    if parse(&format!("{source}\n)")).is_ok() {
        let position = body.span().end();
        let error = parser::Error::General { message: "a `}` closes nothing".into(), position };
        return Err(explain(source, &error));
    }
    Ok(body)
}

/// Finds the line of a parser's error, and the likely remedy.
fn explain(source: &str, error: &parser::Error) -> SyntaxError {
    let line = match error {
        parser::Error::Expected { span, .. } | parser::Error::Unexpected { span, .. } => {
            span.start().line_number() as usize
        }
        parser::Error::General { position, .. }
        | parser::Error::Lex { err: lexer::Error::Syntax(_, position) } => position.line_number() as usize,
        _ => source.trim_end().lines().count().max(1),
    };
    let text = source.lines().nth(line - 1).unwrap_or_default().trim_start();
    let message = error.to_string();
    let remedy = if text.starts_with("import ") || text.starts_with("export ") {
        "Use `oncue.require(path)` and `module.exports`"
    } else if text.contains("await ") {
        "Remove `await`: everything in `oncue` is synchronous"
    } else if message.contains("':'") {
        BARE_OBJECT
    } else {
        "Correct the script"
    };
    let message = message.split(" at line ").next().unwrap_or_default();
    SyntaxError { line, message: message.into(), remedy: remedy.into() }
}

fn looks_like_a_member(statement: &Statement) -> bool {
    match statement {
        Statement::Labelled(_) | Statement::Expression(Expression::Identifier(_)) => true,
        Statement::Expression(Expression::Binary(binary)) => binary.op() == BinaryOp::Comma,
        _ => false,
    }
}

/// Function declarations are hoisted, so they do not count.
fn last_statement(items: &[StatementListItem]) -> Option<&Statement> {
    for item in items.iter().rev() {
        match item {
            StatementListItem::Statement(statement) if **statement == Statement::Empty => {}
            StatementListItem::Statement(statement) => return Some(statement),
            StatementListItem::Declaration(declaration) => {
                if matches!(**declaration, Declaration::Lexical(_) | Declaration::ClassDeclaration(_)) {
                    return None;
                }
            }
        }
    }
    None
}

/// Where the expressions start that can be the last thing that `statement` does, in order.
fn find_results(statement: Option<&Statement>, results: &mut Vec<Position>) {
    let branches = match statement {
        Some(statement @ Statement::Expression(_)) => {
            results.extend(start_of(statement));
            return;
        }
        Some(Statement::Block(block)) => vec![last_statement(block.statement_list().statements())],
        Some(Statement::If(choice)) => vec![Some(choice.body()), choice.else_node()],
        Some(Statement::Try(attempt)) => {
            let blocks = [Some(attempt.block()), attempt.catch().map(|catch| catch.block())];
            blocks
                .into_iter()
                .flatten()
                .map(|block| last_statement(block.statement_list().statements()))
                .collect()
        }
        Some(Statement::Switch(switch)) => switch
            .cases()
            .iter()
            .enumerate()
            .map(|(index, case)| match case.body().statements() {
                [rest @ .., StatementListItem::Statement(last)] if matches!(**last, Statement::Break(_)) => {
                    last_statement(rest)
                }
                all => last_statement(all).filter(|_| index + 1 == switch.cases().len()),
            })
            .collect(),
        _ => Vec::new(),
    };
    for branch in branches {
        find_results(branch, results);
    }
}

/// The span of some expressions, such as a call, leaves out their left part, so the earliest part counts.
fn start_of(statement: &Statement) -> Option<Position> {
    struct Earliest(Option<Position>);
    impl<'ast> Visitor<'ast> for Earliest {
        type BreakTy = ();

        fn visit_expression(&mut self, expression: &'ast Expression) -> ControlFlow<()> {
            let start = expression.span().start();
            self.0 = Some(self.0.map_or(start, |earliest| earliest.min(start)));
            expression.visit_with(self)
        }
    }
    let mut earliest = Earliest(None);
    let _ = statement.visit_with(&mut earliest);
    earliest.0
}

fn offset(source: &str, position: Position) -> usize {
    let lines = source.split_inclusive(['\n', '\u{2028}', '\u{2029}']);
    let line_start: usize = lines.take(position.line_number() as usize - 1).map(str::len).sum();
    let before = source[line_start..].chars().take(position.column_number() as usize - 1);
    line_start + before.map(char::len_utf8).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_expression_is_returned_whatever_its_form() {
        let forms = [
            "a",
            "f(1)",
            "a.b.c(1)(2)",
            "a[0]",
            "a?.b?.()",
            "(a, b)",
            "({a: 1})",
            "[1].map(x => x)",
            "new A().b",
            "new A",
            "-a + 1",
            "typeof a",
            "a++",
            "--a",
            "a = 1",
            "a.b += 1",
            "[a] = b",
            "({a} = b)",
            "a ? b : c",
            "`x${a}`",
            "t`x`",
            "/é/.test(a)",
            "'é😀'.length",
            "x => x",
            "(x) => x",
            "async x => x",
            "async (x) => x",
            "(() => 1)()",
            "this.a",
            "a\n  .b\n  .c()",
            "1n",
            "null",
            "a, b",
            "a in b",
            "!function () {}()",
            "void 0",
            "a ** b",
        ];
        for before in [
            "",
            "let é = '😀'; ",
            "if (z) return 1;\r\n// note\r\n\t",
            "/* é\n */ z();\u{2028}",
            "z(`a\nb`); ",
        ] {
            for form in forms {
                let expected = wrap("", &normalised(&format!("{before}return {form};\nfunction g() {{}}")));
                assert_eq!(as_function(&format!("{before}{form};\nfunction g() {{}}")).unwrap(), expected);
            }
        }
    }

    #[test]
    fn each_final_branch_returns_and_nothing_is_cut_short() {
        for expected in [
            "if (a) { b; return c } else if (d) return e; else return f",
            "try { return a } catch { return b } finally { c }",
            "switch (a) { case 1: b; case 2: return c; break; default: return d }",
            "a(); const b = c();",
            "for (;;) { a() }",
        ] {
            assert_eq!(as_function(&expected.replace("return ", "")).unwrap(), wrap("", expected));
        }
    }

    #[test]
    fn errors_have_the_true_line_and_the_remedy() {
        for (source, line, remedy) in [
            ("a();\n{ok: true}", 2, "return {"),
            ("a();\n\n{ok: true, n: 1}", 3, "return {"),
            ("a();\n{a, b}", 2, "return {"),
            ("import a from 'a';", 1, "oncue.require"),
            ("\nconst a = await f();", 2, "await"),
            ("a();\n}); (function () {\nb();", 2, "Correct"),
            ("a();\nreturn {\n", 2, "Correct"),
        ] {
            let error = as_function(source).unwrap_err();
            assert!(error.line == line && error.remedy.contains(remedy), "{source}: {error:?}");
        }
    }
}
