//! A project's folder, with its kits and tenant, as a checked project.

use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use oncue_local::DATA_MARKER;
use oncue_model::definitions::config::{self, Config};
use oncue_model::limits;
use oncue_model::parse::problem::{Code, Problem};
use oncue_model::project::bundle::Bundle;
use oncue_model::project::{Project, is_config};
use oncue_model::values::name::InnerPath;
use oncue_script::Sandbox;
use walkdir::{DirEntry, WalkDir};

use crate::print::harmless;

/// A project's folder, as a command that reads all of it names it.
#[derive(Args, Clone)]
pub struct Source {
    /// The project's folder
    #[arg(default_value = ".")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub environment: Environment,
}

#[derive(Args, Clone)]
pub struct Environment {
    /// One of the `environments` in oncue.yaml
    #[arg(long)]
    pub env: Option<String>,
}

impl Environment {
    pub fn of(&self, folder: &Path) -> Source {
        Source { dir: folder.to_owned(), environment: self.clone() }
    }
}

impl Source {
    /// The project, as far as it could be read, and all that is wrong with it.
    pub async fn load(&self, sandbox: &Sandbox) -> Result<(Project, Vec<Problem>)> {
        load(&self.dir, self.environment.env.as_deref(), sandbox).await
    }

    /// Prints what is valid, but cannot be meant.
    pub fn warn(&self, project: &Project) -> Vec<Problem> {
        let warnings = oncue_runner::warnings(project);
        warnings.iter().for_each(|warning| {
            eprintln!("{}", harmless(&format!("warning: {}", shown(&self.dir, warning).trim_end())))
        });
        warnings
    }

    /// Fails with every problem, unless there is none.
    pub async fn load_valid(&self, sandbox: &Sandbox) -> Result<Project> {
        valid(&self.dir, self.load(sandbox).await?)
    }
}

fn valid(folder: &Path, (project, problems): (Project, Vec<Problem>)) -> Result<Project> {
    ensure!(problems.is_empty(), "{} is not valid\n\n{}", folder.display(), report(folder, &problems));
    Ok(project)
}

async fn load(
    folder: &Path,
    environment: Option<&str>,
    sandbox: &Sandbox,
) -> Result<(Project, Vec<Problem>)> {
    let mut loader = Loader { problems: Vec::new(), size: 0 };
    let root = folder
        .canonicalize()
        .with_context(|| format!("cannot open the project folder {}", folder.display()))?;
    let mut bundle = loader.layer(&root, "");
    if !root.is_dir() || bundle.documents.is_empty() && loader.problems.is_empty() {
        bail!("{} is not a project's folder; make one with `oncue init`", folder.display());
    }
    let config = Project::config_of(&bundle);
    for layer in config.kits.iter().chain(&config.tenant) {
        match root.join(layer).canonicalize().ok().filter(|folder| folder.is_dir()) {
            Some(folder) => bundle.cascade(loader.layer(&folder, layer)),
            None => {
                let text = bundle.text(config::FILE).and_then(Result::ok).unwrap_or_default();
                let line = text.lines().position(|line| line.contains(layer)).map_or(1, |index| index + 1);
                let remedy = "Give its path from the project's folder";
                loader.problems.push(Problem::new(
                    config::FILE,
                    line,
                    Code::NotFound,
                    format!("there is no folder `{layer}`"),
                    remedy,
                ));
            }
        }
    }
    let known = |name: &str| config.environments.keys().find(|known| known.eq_ignore_ascii_case(name));
    environment.and_then(known).into_iter().for_each(|name| bundle.choose_environment(name));
    let (project, mut problems) = Project::compile(bundle.id(), bundle);
    if let Some(name) = environment.filter(|name| problems.is_empty() && known(name).is_none()) {
        let names: Vec<_> = config.environments.keys().map(String::as_str).collect();
        bail!(
            "oncue.yaml has no environment `{name}`; it has: {}",
            if names.is_empty() { "none".into() } else { names.join(", ") }
        );
    }
    problems.extend(loader.problems);
    problems.extend(oncue_local::check_env_file(&root));
    problems.extend(check_scripts(&project, sandbox).await?);
    problems.sort();
    Ok((project, problems))
}

/// The folder's oncue.yaml alone, for commands that need no more than the project's name.
pub fn settings(folder: &Path) -> Result<Config> {
    let mut bundle = Bundle::default();
    for entry in
        folder.read_dir().with_context(|| format!("cannot open the project folder {}", folder.display()))?
    {
        let entry = entry?;
        if let Some(path) =
            entry.file_name().to_str().filter(|name| is_config(name)).and_then(|name| name.parse().ok())
        {
            bundle.add("", path, std::fs::read(entry.path())?.into());
        }
    }
    // Going on with a default name would act on another project.
    let (project, mut problems) = Project::compile(String::new(), bundle);
    problems.retain(|problem| problem.code != Code::NotFound);
    Ok(valid(folder, (project, problems))?.config)
}

/// Each file with its size and the time of its last change.
pub type Stamps = std::collections::BTreeSet<(PathBuf, u64, Option<std::time::SystemTime>)>;

/// Of the folder, and of its kits and tenant.
pub fn stamps(folder: &Path) -> Stamps {
    let layers = settings(folder)
        .map(|config| [config.kits, config.tenant.into_iter().collect()].concat())
        .unwrap_or_default();
    let roots = layers.iter().map(|layer| folder.join(layer)).chain([folder.to_owned()]);
    let entries = roots.flat_map(|root| {
        WalkDir::new(&root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(move |entry| !is_private(&root, entry.path()))
    });
    let files = entries
        .flatten()
        .filter_map(|entry| Some((entry.metadata().ok().filter(|file| file.is_file())?, entry)));
    files.map(|(file, entry)| (entry.into_path(), file.len(), file.modified().ok())).collect()
}

/// The problem with the line that it is on.
fn shown(folder: &Path, Problem { file, line, code, message, remedy }: &Problem) -> String {
    let is_of_the_text =
        !matches!(code, Code::TooLarge | Code::Unreadable) && !message.contains("secret's name");
    let text =
        is_of_the_text.then(|| std::fs::read_to_string(folder.join(file)).ok()).flatten().unwrap_or_default();
    let source = text
        .lines()
        .nth(line - 1)
        .map(|source| source.trim_start_matches('\u{feff}').chars().take(160).collect::<String>());
    let source = source.map(|source| format!("{line:>5} | {source}\n")).unwrap_or_default();
    format!("{file}:{line}: {code}: {message}\n{source}      = {remedy}\n\n")
}

pub fn report(folder: &Path, problems: &[Problem]) -> String {
    let plural = if problems.len() == 1 { "" } else { "s" };
    format!(
        "{}{} problem{plural}",
        problems.iter().map(|problem| shown(folder, problem)).collect::<String>(),
        problems.len()
    )
}

async fn check_scripts(project: &Project, sandbox: &Sandbox) -> Result<Vec<Problem>> {
    let is_script = |path: &&InnerPath| {
        let in_scripts =
            path.starts_with("scripts/") && path.ends_with(".js") && !path.contains("/node_modules/");
        in_scripts || project.scripts.contains(&***path)
    };
    let mut problems = Vec::new();
    for path in project.bundle.documents.keys().filter(is_script) {
        match project.bundle.text(path).transpose() {
            Ok(source) => problems.extend(sandbox.check(source.unwrap_or_default()).await?.map(|error| {
                Problem::new(
                    &project.bundle.origin(path),
                    error.line,
                    Code::Syntax,
                    error.message,
                    error.remedy,
                )
            })),
            Err(problem) => problems.push(problem),
        }
    }
    Ok(problems)
}

struct Loader {
    problems: Vec<Problem>,
    /// Of all layers so far.
    size: u64,
}

/// Whether this process's output goes to the file, or that of one under `nohup` did.
fn is_own_output(path: &Path) -> bool {
    static OUTPUTS: LazyLock<Vec<(u64, u64)>> = LazyLock::new(|| {
        let streams =
            [std::io::stdout().as_fd().try_clone_to_owned(), std::io::stderr().as_fd().try_clone_to_owned()];
        let files = streams.into_iter().filter_map(|stream| File::from(stream.ok()?).metadata().ok());
        files.filter(Metadata::is_file).map(|file| (file.dev(), file.ino())).collect()
    });
    let is_open_here = || path.metadata().is_ok_and(|file| OUTPUTS.contains(&(file.dev(), file.ino())));
    path.ends_with("nohup.out") || !OUTPUTS.is_empty() && is_open_here()
}

/// Dotfiles, data folders and oncue's own output are never part of a revision.
fn is_private(root: &Path, path: &Path) -> bool {
    if is_own_output(path) {
        return true;
    }
    let mut inside = path.ancestors().take_while(|folder| *folder != root);
    inside.any(|part| {
        part.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            || part.join(DATA_MARKER).exists()
    })
}

impl Loader {
    fn layer(&mut self, root: &Path, layer: &str) -> Bundle {
        let mut bundle = Bundle::default();
        let shown = |path: &Path| {
            PathBuf::from(layer).join(path.strip_prefix(root).unwrap_or(path)).display().to_string()
        };
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let mut entries = walk.filter_entry(|entry| !is_private(root, entry.path()));
        while let Some(entry) = entries.next() {
            let path =
                entry.as_ref().map_or_else(|error| error.path().unwrap_or(root), DirEntry::path).to_owned();
            let is_folder = entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir());
            let read =
                entry.map_err(|error| unreadable(&error)).and_then(|entry| self.document(root, &entry));
            match read {
                Ok(Some((path, bytes))) => bundle.add(layer, path, bytes.into()),
                Ok(None) => {}
                // An editor's lock file is a link to nowhere.
                Err(_) if is_private(root, &path) => {}
                Err((code, message, remedy)) => {
                    self.problems.push(Problem::new(&shown(&path), 1, code, message, remedy));
                    if code == Code::TooLarge {
                        break;
                    } else if is_folder {
                        entries.skip_current_dir();
                    }
                }
            }
        }
        bundle
    }

    fn document(&mut self, root: &Path, entry: &DirEntry) -> Result<Option<(InnerPath, Vec<u8>)>, Fault> {
        if entry.path_is_symlink() {
            let target = entry.path().canonicalize().map_err(|error| unreadable(&error))?;
            if !target.starts_with(root) || is_private(root, &target) {
                let message = "this link leads out of the project's documents".into();
                return Err((
                    Code::Unreadable,
                    message,
                    "Copy what it leads to, or list that folder under `kits`",
                ));
            }
        }
        if !entry.file_type().is_file() {
            return Ok(None);
        }
        self.size += entry.metadata().map_err(|error| unreadable(&error))?.len();
        if self.size > limits::REVISION_BYTES as u64 {
            let message = "with this file, the project is over the limit of 50 MiB".into();
            return Err((
                Code::TooLarge,
                message,
                "Move large files out, or into a folder whose name starts with a dot",
            ));
        }
        let path =
            entry.path().strip_prefix(root).ok().and_then(Path::to_str).and_then(|path| path.parse().ok());
        let path = path.ok_or((
            Code::Unreadable,
            "the file's name is not plain UTF-8 text".into(),
            "Rename the file",
        ))?;
        Ok(Some((path, std::fs::read(entry.path()).map_err(|error| unreadable(&error))?)))
    }
}

/// A code, a message and a remedy.
type Fault = (Code, String, &'static str);

fn unreadable(error: &dyn std::error::Error) -> Fault {
    (Code::Unreadable, format!("this cannot be read: {error}"), "Make it readable, or remove it")
}
