//! Loads a project's folder, with its kits and tenant, as a checked project.

mod files;
mod problems;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use oncue_model::definitions::config::{self, Config};
use oncue_model::parse::problem::{Code, Problem};
use oncue_model::project::bundle::Bundle;
use oncue_model::project::{Project, is_config};
use oncue_model::values::name::InnerPath;
use oncue_script::Sandbox;

use self::files::Loader;
pub use self::files::Stamps;
pub use self::problems::report;
use crate::print::escape_controls;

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
        let root = self.dir.canonicalize().with_context(|| cannot_open(&self.dir))?;
        let mut loader = Loader::default();
        let mut bundle = loader.layer(&root, "");
        if !root.is_dir() || (bundle.documents.is_empty() && loader.problems.is_empty()) {
            bail!("{} is not a project's folder; make one with `oncue init`", self.dir.display());
        }
        let config = Project::config_of(&bundle);
        for layer in config.kits.iter().chain(&config.tenant) {
            match root.join(layer).canonicalize().ok().filter(|folder| folder.is_dir()) {
                Some(folder) => bundle.cascade(loader.layer(&folder, layer)),
                None => loader.problems.push(missing_layer(&bundle, layer)),
            }
        }

        let wanted = self.environment.env.as_deref();
        let chosen =
            wanted.and_then(|name| config.environments.keys().find(|known| known.eq_ignore_ascii_case(name)));
        if let Some(name) = chosen {
            bundle.choose_environment(name);
        }
        let (project, mut problems) = Project::compile(bundle.id(), bundle);
        if let Some(name) = wanted
            && chosen.is_none()
            && problems.is_empty()
        {
            let names: Vec<_> = config.environments.keys().map(String::as_str).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            bail!("oncue.yaml has no environment `{name}`; it has: {names}");
        }

        problems.extend(loader.problems);
        problems.extend(oncue_local::check_env_file(&root));
        problems.extend(check_scripts(&project, sandbox).await?);
        problems.sort();
        Ok((project, problems))
    }

    /// Like [`Self::load`], but fails if there is any problem.
    pub async fn load_valid(&self, sandbox: &Sandbox) -> Result<Project> {
        let (project, problems) = self.load(sandbox).await?;
        require_valid(&self.dir, &problems)?;
        Ok(project)
    }

    /// Prints and returns the warnings: what is valid, but probably a mistake.
    pub fn warn(&self, project: &Project) -> Vec<Problem> {
        let warnings = oncue_runner::warnings(project);
        for warning in &warnings {
            let text = problems::describe(&self.dir, warning);
            eprintln!("warning: {}", escape_controls(text.trim_end()));
        }
        warnings
    }
}

fn cannot_open(folder: &Path) -> String {
    format!("cannot open the project folder {}", folder.display())
}

fn require_valid(folder: &Path, problems: &[Problem]) -> Result<()> {
    ensure!(problems.is_empty(), "{} is not valid\n\n{}", folder.display(), report(folder, problems));
    Ok(())
}

/// The problem that oncue.yaml names a kit or tenant whose folder is not there.
fn missing_layer(bundle: &Bundle, layer: &str) -> Problem {
    let text = bundle.text(config::FILE).and_then(Result::ok).unwrap_or_default();
    let line = text.lines().position(|line| line.contains(layer)).map_or(1, |index| index + 1);
    let message = format!("there is no folder `{layer}`");
    Problem::new(config::FILE, line, Code::NotFound, message, "Give its path from the project's folder")
}

/// The folder's oncue.yaml alone, for commands that need no more than the project's name.
pub fn settings(folder: &Path) -> Result<Config> {
    let mut bundle = Bundle::default();
    for entry in folder.read_dir().with_context(|| cannot_open(folder))? {
        let entry = entry?;
        let name = entry.file_name();
        if let Some(name) = name.to_str()
            && is_config(name)
            && let Ok(path) = name.parse::<InnerPath>()
        {
            bundle.add("", path, std::fs::read(entry.path())?.into());
        }
    }
    let (project, mut problems) = Project::compile(bundle.id(), bundle);
    // The files that oncue.yaml refers to were not read. Any other problem is an error, as going on with the
    // default name would act on another project.
    problems.retain(|problem| problem.code != Code::NotFound);
    require_valid(folder, &problems)?;
    Ok(project.config)
}

/// The stamps of the files in the folder, and in its kits and tenant.
pub fn stamps(folder: &Path) -> Stamps {
    let mut roots = Vec::new();
    if let Ok(config) = settings(folder) {
        roots.extend(config.kits.iter().chain(&config.tenant).map(|layer| folder.join(layer)));
    }
    roots.push(folder.to_owned());
    roots.iter().flat_map(|root| files::stamps(root)).collect()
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
            Ok(source) => {
                if let Some(error) = sandbox.check(source.unwrap_or_default()).await? {
                    let file = project.bundle.origin(path);
                    problems.push(Problem::new(&file, error.line, Code::Syntax, error.message, error.remedy));
                }
            }
            Err(problem) => problems.push(problem),
        }
    }
    Ok(problems)
}
