//! A project's problems as text, each with the line that it is on.

use std::path::Path;

use oncue_model::parse::problem::{Code, Problem};

pub fn report(folder: &Path, problems: &[Problem]) -> String {
    let described: String = problems.iter().map(|problem| describe(folder, problem)).collect();
    let plural = if problems.len() == 1 { "" } else { "s" };
    format!("{described}{} problem{plural}", problems.len())
}

pub fn describe(folder: &Path, problem: &Problem) -> String {
    let Problem { file, line, code, message, remedy } = problem;
    let quote = source_line(folder, problem).map(|source| format!("{line:>5} | {source}\n"));
    format!("{file}:{line}: {code}: {message}\n{}      = {remedy}\n\n", quote.unwrap_or_default())
}

/// `None` if the problem is with the file as a whole, or if the line may hold a secret.
fn source_line(folder: &Path, problem: &Problem) -> Option<String> {
    if matches!(problem.code, Code::TooLarge | Code::Unreadable) || problem.message.contains("secret's name")
    {
        return None;
    }
    let text = std::fs::read_to_string(folder.join(&problem.file)).ok()?;
    let line = text.lines().nth(problem.line - 1)?;
    Some(line.trim_start_matches('\u{feff}').chars().take(160).collect())
}
