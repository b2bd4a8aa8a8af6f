//! `oncue init`.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use oncue_engine::ports::System;
use serde_json::json;

use super::{DONE, Exit};
use crate::print::{Out, program, quoted};

macro_rules! embedded {
    ($from:literal to $to:literal: $($path:literal),+) => {
        [$((concat!($to, $path), include_str!(concat!("../../", $from, $path)))),+]
    };
}

#[derive(Args)]
pub struct Init {
    /// The folder to make the project in
    dir: PathBuf,
}

struct NewFile {
    path: &'static str,
    text: String,
}

fn files() -> Vec<NewFile> {
    let starter = embedded!("starter/" to "":
        "oncue.yaml",
        "events/github.yaml",
        "scripts/triage.js",
        "samples/github.json",
        "tests/triage.yaml",
        "schedules/briefing.yaml",
        "scripts/greet.js"
    );
    let editor = embedded!("editor/" to ".editor/":
        "oncue.d.ts",
        "oncue.schema.json",
        "events.schema.json",
        "schedules.schema.json",
        "hooks.schema.json",
        "workflows.schema.json",
        "recipes.schema.json",
        "tests.schema.json",
        "shared.schema.json"
    );
    let jsconfig = json!({
        "compilerOptions": {"lib": ["ES2023"], "types": [], "moduleDetection": "force"},
        "include": ["scripts", ".editor/oncue.d.ts"],
    });
    let mut files = Vec::new();
    for (path, text) in starter.into_iter().chain(editor) {
        files.push(NewFile { path, text: with_schema(path, text) });
    }
    files.push(NewFile { path: "jsconfig.json", text: format!("{jsconfig:#}\n") });
    files.push(NewFile { path: ".env", text: format!("GITHUB_WEBHOOK_SECRET={}\n", System::token()) });
    files.push(NewFile { path: ".gitignore", text: ".env\n.oncue/\n".into() });
    files
}

/// Starts a YAML file with the comment that tells an editor its schema.
fn with_schema(path: &str, text: &str) -> String {
    if !path.ends_with(".yaml") {
        return text.to_owned();
    }
    let schema = match path.split_once('/') {
        Some((folder, _)) => format!("../.editor/{folder}"),
        None => ".editor/oncue".to_owned(),
    };
    format!("# yaml-language-server: $schema={schema}.schema.json\n{text}")
}

impl NewFile {
    /// Whether the user may have this file already, in which case the text is appended to it.
    fn may_exist(&self) -> bool {
        matches!(self.path, ".env" | ".gitignore")
    }

    fn write(&self, dir: &Path) -> std::io::Result<()> {
        let path = dir.join(self.path);
        fs::create_dir_all(path.parent().unwrap_or(dir))?;
        let before = fs::read_to_string(&path).unwrap_or_default();
        let mode = if self.path == ".env" { 0o600 } else { 0o666 };
        let mut file = fs::OpenOptions::new().create(true).append(true).mode(mode).open(&path)?;
        // A secret that the user has set already is kept.
        if !before.contains("GITHUB_WEBHOOK_SECRET") {
            let separator = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
            write!(file, "{separator}{}", self.text)?;
        }
        Ok(())
    }
}

impl Init {
    pub fn run(self, out: Out) -> Exit {
        let files = files();
        for file in &files {
            let path = self.dir.join(file.path);
            if !file.may_exist() && path.exists() {
                bail!("{} exists already, so nothing was written", path.display());
            }
        }
        for file in &files {
            let path = self.dir.join(file.path);
            file.write(&self.dir).with_context(|| format!("cannot write {}", path.display()))?;
        }
        let paths: Vec<_> = files.iter().map(|file| file.path).collect();
        out.show(&json!({"files": paths}), || {
            format!(
                "Made a project in {}. Run it with:\n\n  {} serve {}",
                self.dir.display(),
                program(),
                quoted(&self.dir)
            )
        });
        DONE
    }
}
