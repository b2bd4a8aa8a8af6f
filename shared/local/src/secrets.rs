//! Secrets from the environment, or else from the project's `.env`.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use oncue_engine::ports::Secrets;
use oncue_engine::{Error, Result};
use oncue_model::parse::problem::{Code, Problem};
use oncue_model::parse::text::utf8_text;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{ADMIN_TOKEN, Secret, SecretName, expose};

use crate::blobs::write_file;

const FILE: &str = ".env";

pub struct EnvSecrets {
    file: PathBuf,
    /// Where the admin token is kept when the environment gives none.
    token_file: PathBuf,
}

/// One `NAME=value` of the file, and the lines that it stands on.
struct Entry {
    name: String,
    value: String,
    lines: Range<usize>,
}

struct EnvFile {
    text: String,
    entries: Vec<Entry>,
}

/// Reads `NAME=value` lines. A value is taken as it stands, since generated secrets are full of `$`,
/// `#` and `\`; only within double quotes do `\n`, `\"` and `\\` escape. A quoted value may span lines.
/// Fails with the number of a line that is none of this.
fn parse(text: &str) -> Result<Vec<Entry>, usize> {
    let mut entries = Vec::new();
    let mut lines = text.lines().enumerate();
    while let Some((first, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, rest) = line.strip_prefix("export ").unwrap_or(line).split_once('=').ok_or(first + 1)?;
        let mut value = rest.split(" #").next().unwrap_or_default().trim().to_owned();
        let mut last = first;
        if let Some(quote) = rest.trim_start().chars().next().filter(|c| matches!(c, '"' | '\'')) {
            let mut characters = rest.trim_start()[1..].chars();
            value.clear();
            loop {
                match characters.next() {
                    Some(c) if c == quote => break,
                    Some('\\') if quote == '"' => match characters.next() {
                        Some('n') => value.push('\n'),
                        Some('r') => value.push('\r'),
                        Some(c @ ('"' | '\\')) => value.push(c),
                        other => {
                            value.push('\\');
                            value.extend(other);
                        }
                    },
                    Some(c) => value.push(c),
                    None => {
                        let (number, line) = lines.next().ok_or(first + 1)?;
                        last = number;
                        characters = line.chars();
                        value.push('\n');
                    }
                }
            }
        }
        entries.push(Entry { name: name.trim().to_owned(), value, lines: first..last + 1 });
    }
    Ok(entries)
}

/// A problem names a line but never quotes it, as it may hold a secret.
fn read(file: &Path) -> Result<EnvFile, Problem> {
    let bytes = match std::fs::read(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(|error| {
            Problem::new(FILE, 1, Code::Unreadable, error.to_string(), "Make it readable")
        })?,
    };
    let text = utf8_text(FILE, &bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    let message = "this line is not NAME=value, or its quote is never closed";
    let entries = parse(&text)
        .map_err(|line| Problem::new(FILE, line, Code::Unreadable, message, "Correct the line"))?;
    if let Some(entry) = entries.iter().find(|entry| entry.value.starts_with(['“', '‘', '„'])) {
        let message = "this value is in curly quotes, which would become part of it";
        return Err(Problem::new(
            FILE,
            entry.lines.start + 1,
            Code::Unreadable,
            message,
            "Use straight quotes",
        ));
    }
    Ok(EnvFile { text, entries })
}

pub fn check_env_file(project_folder: &Path) -> Option<Problem> {
    read(&project_folder.join(FILE)).err()
}

impl EnvSecrets {
    pub fn new(project_folder: &Path, data: &Path) -> Self {
        Self { file: project_folder.join(FILE), token_file: data.join("admin-token") }
    }

    /// Keeps `token` as the admin token, unless there is one.
    pub(crate) async fn default_admin_token(&self, token: &str) -> Result<()> {
        match self.admin_token().await? {
            Some(_) => Ok(()),
            None => write_file(&self.token_file, token.as_bytes())
                .map_err(|error| Error::unavailable("keep the admin token", error)),
        }
    }

    fn read(&self) -> Result<EnvFile> {
        read(&self.file).map_err(|problem| Error::Unavailable(problem.to_string().into()))
    }

    fn variable(&self, name: &str) -> Result<Option<Secret>> {
        if let Some(value) = std::env::var(name).ok().filter(|value| !value.is_empty()) {
            return Ok(Some(value.into()));
        }
        let last = self.read()?.entries.into_iter().rfind(|entry| entry.name == name);
        Ok(last.map(|entry| entry.value.into()))
    }
}

#[async_trait]
impl Secrets for EnvSecrets {
    async fn get(&self, _: &Name, name: &SecretName) -> Result<Option<Secret>> {
        self.variable(name)
    }

    async fn set(&self, _: &Name, name: &SecretName, value: &Secret) -> Result<()> {
        let file = self.read()?;
        let replaced: Vec<_> = file.entries.iter().filter(|entry| *entry.name == **name).collect();
        let mut text = String::new();
        for (number, line) in file.text.lines().enumerate() {
            if !replaced.iter().any(|entry| entry.lines.contains(&number)) {
                text.push_str(line);
                text.push('\n');
            }
        }
        let escaped = expose(value)
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
            .replace('\r', "\\r");
        text += &format!("{name}=\"{escaped}\"\n");
        write_file(&self.file, text.as_bytes())
            .map_err(|error| Error::unavailable(&format!("write {}", self.file.display()), error))
    }

    async fn admin_token(&self) -> Result<Option<Secret>> {
        let kept = || std::fs::read_to_string(&self.token_file).ok().map(|token| token.trim().into());
        Ok(self.variable(ADMIN_TOKEN)?.filter(|token| !expose(token).is_empty()).or_else(kept))
    }
}
