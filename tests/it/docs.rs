//! The manual's examples work, its commands exist and its links lead somewhere. CONTRIBUTING.md has the
//! rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::site::{folder_of, oncue, printed, write_files};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Page {
    path: PathBuf,
    /// All but the fenced blocks.
    prose: String,
    /// Each with its language.
    blocks: Vec<(String, String)>,
}

impl Page {
    fn read(path: &Path) -> Self {
        Self::parse(path, &std::fs::read_to_string(path).unwrap())
    }

    fn parse(path: &Path, text: &str) -> Self {
        let mut page = Self { path: path.to_owned(), prose: String::new(), blocks: Vec::new() };
        let mut open: Option<(String, String)> = None;
        for line in text.lines() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                match open.take() {
                    Some(block) => page.blocks.push(block),
                    None => open = Some((language.to_owned(), String::new())),
                }
            } else {
                let text = open.as_mut().map_or(&mut page.prose, |(_, text)| text);
                text.push_str(line);
                text.push('\n');
            }
        }
        page
    }

    /// The files of the page's project. The error is the first line of a block that names none.
    fn files(&self) -> Result<BTreeMap<&str, String>, &str> {
        let mut files = BTreeMap::<&str, String>::new();
        for (language, text) in &self.blocks {
            let comment = match language.as_str() {
                "yaml" => "# ",
                "js" => "// ",
                _ => continue,
            };
            let first = text.lines().next().unwrap_or_default();
            let path = first.strip_prefix(comment).filter(|path| path.contains('.') && !path.contains(' '));
            files.entry(path.ok_or(first)?).or_default().push_str(text);
        }
        Ok(files)
    }

    /// The `oncue` commands in shell blocks and in backticks.
    fn commands(&self) -> BTreeSet<String> {
        let shell = self.blocks.iter().filter(|(language, _)| language == "sh");
        let shell: String = shell.map(|(_, text)| text.replace("\\\n", " ")).collect();
        let in_blocks = shell.lines().flat_map(|line| line.split(" #").next().unwrap_or(line).split('|'));
        let in_backticks = self.prose.split('`').skip(1).step_by(2);
        let commands = in_blocks.chain(in_backticks).map(str::trim);
        commands.filter(|command| command.starts_with("oncue ")).map(String::from).collect()
    }

    /// As GitHub derives them from headings.
    fn has_anchor(&self, anchor: &str) -> bool {
        self.prose.lines().filter(|line| line.starts_with('#')).any(|heading| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.chars().filter(|c| c.is_alphanumeric() || matches!(*c, '-' | '_')).eq(anchor.chars())
        })
    }
}

fn failing_examples(page: &Page) -> Vec<String> {
    let files = match page.files() {
        Ok(files) if files.is_empty() => return Vec::new(),
        Ok(files) => files,
        Err(first) => return vec![format!("this block does not name its file: {first}")],
    };
    // Kits lie beside the project.
    let folder = folder_of(&[("project/oncue.yaml", "")]);
    let project = folder.path().join("project");
    for word in
        files.values().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)))
    {
        if word.starts_with("scripts/") && word.ends_with(".js") {
            write_files(&project, &[(word, "")]);
        } else if let Some(kit) = word.strip_prefix("../") {
            std::fs::create_dir_all(folder.path().join(kit)).unwrap();
        }
    }
    for (path, text) in &files {
        write_files(&project, &[(*path, text.as_str())]);
    }
    let has_tests = files.keys().any(|path| path.starts_with("tests/"));
    let commands = std::iter::once("check").chain(has_tests.then_some("test"));
    let outputs = commands.map(|command| oncue(&project, &[command]).output().unwrap());
    let failed = outputs.filter(|output| !output.status.success() || printed(output).contains("warning: "));
    failed.map(|output| printed(&output)).collect()
}

fn help(subcommands: &[&str]) -> Option<String> {
    let output = oncue(Path::new(ROOT), subcommands).arg("--help").output().unwrap();
    output.status.success().then(|| printed(&output))
}

fn is_known(command: &str) -> bool {
    let words: Vec<&str> =
        command.split_whitespace().skip(1).map(|word| word.trim_matches(['[', ']'])).collect();
    let mut subcommands = Vec::new();
    let Some(mut text) = help(&subcommands) else { return false };
    for word in words.iter().copied().take_while(|word| !word.starts_with('-')) {
        if !text.contains("Commands:") {
            break;
        }
        subcommands.push(word);
        let Some(own) = help(&subcommands) else { return false };
        text = own;
    }
    let mut flags = words.into_iter().filter(|word| word.starts_with('-') && *word != "-");
    flags.all(|flag| text.split([' ', ',', '\n']).any(|known| known == flag))
}

fn unknown_commands(page: &Page) -> Vec<String> {
    page.commands().into_iter().filter(|command| !is_known(command)).collect()
}

fn broken_links(page: &Page) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        if file.is_empty() {
            return page.has_anchor(anchor);
        }
        let target = page.path.parent().unwrap().join(file);
        target.exists() && (anchor.is_empty() || Page::read(&target).has_anchor(anchor))
    };
    let links = page.prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
    links.filter(|link| !link.contains("://") && !leads_somewhere(link)).map(String::from).collect()
}

/// `find` must find nothing on any page, and something in each text of `broken`.
#[track_caller]
fn assert_none(find: fn(&Page) -> Vec<String>, broken: &[&str]) {
    let root = Path::new(ROOT);
    for text in broken {
        assert!(!find(&Page::parse(&root.join("broken.md"), text)).is_empty(), "this passed: {text}");
    }
    let entries = WalkDir::new(root).max_depth(1).into_iter();
    let entries = entries.chain(WalkDir::new(root.join("docs"))).chain(WalkDir::new(root.join("examples")));
    let pages: Vec<PathBuf> = entries
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect();
    assert!(pages.iter().any(|path| path.starts_with(root.join("docs"))), "the manual has no pages");
    let mut faults = Vec::new();
    for path in pages {
        faults.extend(find(&Page::read(&path)).iter().map(|fault| format!("{}: {fault}", path.display())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_pages_examples_form_a_project_that_passes_its_checks() {
    assert_none(
        failing_examples,
        &[
            "```yaml\nauth: none\n```",
            "```yaml\n# events/a.yaml\nauth: none\nscript: scripts/a.js\nfiltr: true\n```",
            "```js\n// scripts/a.js\nreturn (\n```",
            "```yaml\n# tests/a.yaml\ntrigger: scripts/a.js\nexpect: {status: failed}\n```",
        ],
    );
}

#[test]
fn each_command_has_a_subcommand_and_flags_that_exist() {
    assert_none(
        unknown_commands,
        &["`oncue sevre`", "`oncue secret get`", "```sh\nls | oncue check --nope\n```"],
    );
}

#[test]
fn each_link_leads_to_a_file_and_its_heading() {
    assert_none(broken_links, &["[a](gone.md)", "[a](README.md#gone)", "# Here\n[a](#there)"]);
}
